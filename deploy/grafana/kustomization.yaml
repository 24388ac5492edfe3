apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: aucwatch-dashboards
    files: [dashboards/fleet.json, dashboards/model.json, dashboards/daemon.json]
    options:
      disableNameSuffixHash: true
      # Grafana's Helm chart loads the config maps that have this label.
      labels: {grafana_dashboard: "1"}
