"""The source that runs a SQL query. `database` asks, `positions` knows what was read, and `reader` joins them."""
