# Written by deploy/generate. Change the chart or aucwatch.rules.yaml, and run it again.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: aucwatch
spec:
  selector:
    matchLabels: {aucwatch: scrape}
  # The shared daemon and each application's sidecars become jobs of their own, with alerts of their own.
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: aucwatch
      interval: 30s
      # A pod's own `version` or `model` label must not displace the model's.
      honorLabels: true
