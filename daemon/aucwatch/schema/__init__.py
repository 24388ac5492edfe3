"""The stored format, declared here and nowhere else.

`tables` gives the database and its version, and `records` the fields of every value in it or in Kafka. `codec` turns
structs into those records and back. `migrations` brings an older database up to date.
"""
