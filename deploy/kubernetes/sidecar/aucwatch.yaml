# yaml-language-server: $schema=../../../config/schema.json
listen: 0.0.0.0:9282
state_dir: /var/lib/aucwatch
auth:
  token_file: /run/secrets/aucwatch/token
limits:
  # The daemon sees the node's whole disk, and a pod that passes the sizeLimit of its emptyDir is evicted.
  history_bytes: 512MiB
defaults:
  # A new pod starts with no state. A learned reference would take a model that is already degraded as normal.
  reference: {auc: 0.85}
  labels: {wait: 10m}
