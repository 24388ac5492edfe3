apiVersion: v2
name: aucwatch
description: Exact sliding-window AUC and drift alerts for models in production
version: 0.1.0
appVersion: 0.1.0
