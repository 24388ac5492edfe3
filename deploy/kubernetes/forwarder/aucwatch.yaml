# yaml-language-server: $schema=../../../config/schema.json
listen: 0.0.0.0:9282
state_dir: /var/lib/aucwatch
auth:
  token_file: /run/secrets/aucwatch/token
forward:
  url: http://aucwatch:9282
  spool_bytes: 1GiB  # well within the sizeLimit of the emptyDir
  token_file: /run/secrets/aucwatch/token
