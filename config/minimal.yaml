# yaml-language-server: $schema=schema.json
# The usual first config: your own field names, and windows that suit your traffic.
# Try it with: aucwatch check-config config/minimal.yaml

fields:                  # ours: yours
  score: y_pred_proba
  label: y_true

defaults:
  windows: [10000, 24h]  # the last 10,000 pairs, and the last 24 hours
