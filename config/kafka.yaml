# yaml-language-server: $schema=schema.json
# A shared daemon for a fleet, fed from Kafka and reachable from other machines.

listen: 0.0.0.0:9282
state_dir: /var/lib/aucwatch

auth:
  token_file: /run/secrets/aucwatch-token  # needed by every request that changes state

sources:
  - type: kafka
    brokers: [kafka-0:9093, kafka-1:9093]
    topics: [scores, labels]
    group: aucwatch
    options:                               # passed to librdkafka
      security.protocol: SASL_SSL
      sasl.mechanism: SCRAM-SHA-512
      sasl.username: aucwatch
      sasl.password: {env: KAFKA_PASSWORD} # or {file: /run/secrets/kafka-password}

# With thousands of streams, export only what the alerts and dashboards read.
# /v1/report still has every figure.
gauges: [positives, negatives, auc, gini, auc_lower, auc_upper, reference_auc, auc_drift, gini_drift]

limits:
  versions: 5000
  free_disk_bytes: 2GiB
