# The joint figures of the daemons in ../sidecar.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, sidecars.yaml]
configMapGenerator:
  - {name: aucwatch-pool, files: [aucwatch.yaml]}
