"""Object storage. `bucket` lists and opens objects, and `reader` is the source that follows them."""
