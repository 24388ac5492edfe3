"""Questions about the history, answered once for the routes, the commands and `ReplayResult`.

`parameters` declares what may be asked, and `question` reads it. `records` gives one model's history as columns, of
which `figures`, `pairs`, `slices` and `gate` are pure functions. `answers` ties them together.
"""
