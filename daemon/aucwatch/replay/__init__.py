"""`aucwatch replay` and `aucwatch.replay()`: the engine over files and data frames.

`flags` makes a `job` of the call. `ordering` and `sorting` put the events in order, and `player` applies them. What
comes out is in `summary`, `periods`, `spreadsheet`, `backfill` and `result`.
"""
