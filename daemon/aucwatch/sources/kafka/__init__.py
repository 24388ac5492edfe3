"""Read Kafka topics as one member of a consumer group.

A *lane* is one partition of one topic. The lanes with one partition number hold the same models, and move between
daemons together. `member` runs the loop; `lanes` orders what is fetched; `holdings` commits it with its offsets, and
takes and gives up partitions; `exchange` shares references through a compacted topic.

`groups` and `status` can be imported without confluent-kafka.
"""
