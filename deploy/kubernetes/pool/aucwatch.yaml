# yaml-language-server: $schema=../../../config/schema.json
auth:
  token_file: /run/secrets/aucwatch/token
