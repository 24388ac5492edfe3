"""Read Kafka topics as one member of a consumer group.

Partition 0 of every topic carries the same models, and so on, so these move between daemons together.
`member` runs the loop; `partitions` orders what is fetched; `delivery` submits it with its offsets; `assignment` takes
and gives up partitions; `state_topic` shares references with the other members.

`check`, `groups` and `status` can be imported without confluent-kafka.
"""
