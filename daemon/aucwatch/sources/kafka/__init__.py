"""Read Kafka topics as one member of a consumer group.

Partitions with the same number, one of each topic, carry the same models and move between daemons together.
`member` runs the loop; `partitions` orders what is fetched; `delivery` submits it with its offsets; `owned` takes and
gives up partitions; `state_topic` shares references with the other members.

`check`, `groups` and `status` can be imported without confluent-kafka.
"""
