# The demo with Prometheus, Alertmanager and Grafana, reachable from this machine only.
#     docker compose -f deploy/compose/compose.yaml up --build
# `--profile kafka` before `up` adds a broker and a daemon that reads from it.
name: aucwatch

x-aucwatch: &aucwatch
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 1m

services:
  demo:
    <<: *aucwatch
    command: [demo, --listen, "0.0.0.0:9282"]
    ports: ["127.0.0.1:9282:9282"]

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/aucwatch/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes:
      - ./prometheus.yaml:/etc/aucwatch/prometheus.yaml:ro
      - ../prometheus/aucwatch.rules.yaml:/etc/aucwatch/aucwatch.rules.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command: [--config.file=/etc/aucwatch/alertmanager.yaml, --storage.path=/alertmanager, --cluster.listen-address=]
    volumes:
      - ../prometheus/alertmanager.yaml:/etc/aucwatch/alertmanager.yaml:ro
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/aucwatch/dashboards/fleet.json
    volumes:
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/dashboards:/etc/aucwatch/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

  kafka:
    profiles: [kafka]
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # A broker tells clients where to come back to, which differs for containers and for the host.
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
    ports: ["127.0.0.1:9092:9092"]

  topics:
    profiles: [kafka]
    image: apache/kafka:4.1.0
    depends_on: [kafka]
    entrypoint: [sh, -ec]
    command:
      - |
        for topic in scores labels; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --topic $$topic --partitions 4
        done

  consumer:
    <<: *aucwatch
    profiles: [kafka]
    depends_on:
      topics: {condition: service_completed_successfully}
    command: [run, --config, /etc/aucwatch/aucwatch.yaml]
    volumes:
      - ./consumer.yaml:/etc/aucwatch/aucwatch.yaml:ro

volumes:
  prometheus:
