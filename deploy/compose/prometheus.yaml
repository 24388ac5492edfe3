# The intervals are short because the demo's whole cycle takes two minutes.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [/etc/aucwatch/aucwatch.rules.yaml]

alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]

scrape_configs:
  - job_name: aucwatch
    static_configs: [{targets: ["demo:9282"]}]
  # By DNS, so that there is a target for each consumer, and none without the kafka profile.
  - job_name: aucwatch-kafka
    dns_sd_configs: [{names: [consumer], type: A, port: 9282}]
