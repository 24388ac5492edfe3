"""Check raw columns, and turn them into the typed columns of a `Batch`. `checks` is the entry."""
