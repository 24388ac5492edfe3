apiVersion: 1
providers:
  - name: aucwatch
    folder: aucwatch
    type: file
    options:
      path: /etc/aucwatch/dashboards
