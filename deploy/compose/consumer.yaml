# yaml-language-server: $schema=../../config/schema.json
listen: 0.0.0.0:9282
state_dir: /var/lib/aucwatch
sources:
  - {type: kafka, brokers: "kafka:19092", topics: [scores, labels]}
