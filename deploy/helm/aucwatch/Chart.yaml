apiVersion: v2
name: aucwatch
description: Exact sliding-window AUC and drift alerts for models in production
version: 0.3.0
appVersion: 0.3.0
