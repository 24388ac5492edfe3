# yaml-language-server: $schema=../../config/schema.json
# With no auth, each daemon generates a token in its state_dir. Prometheus needs none.
listen: 0.0.0.0:9282
state_dir: /var/lib/aucwatch
limits: {history_bytes: 1GiB}  # the volume shares the host's disk
sources:
  - {type: kafka, brokers: "kafka:19092", topics: [scores, labels]}
