# yaml-language-server: $schema=../../../config/schema.json
listen: 0.0.0.0:9282
state_dir: /var/lib/aucwatch
auth:
  token_file: /run/secrets/aucwatch/token
limits:
  history_bytes: 5120MiB  # half of the volume
