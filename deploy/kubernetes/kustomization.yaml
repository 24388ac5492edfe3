# One shared daemon with its monitoring. Without the Prometheus Operator, apply daemon/ alone.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [daemon, monitoring]
