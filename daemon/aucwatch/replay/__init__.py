"""`aucwatch replay`: the engine over files.

`inputs` opens them, `ordering` and `sorting` put their events in order, and `player` applies them. What comes out is
in `summary`, `periods`, `spreadsheet` and `backfill`.
"""
