"""What happened: every prediction, label and pair, and which label stands. What that means is for `monitor` to say.

`join` and `labels` apply a batch of `arrivals` by the `rules`. `history` holds each model's rows within their bounds,
in the files of `table`, and `index` finds them by id. Readers, in any thread, take a `snapshot`.
"""
