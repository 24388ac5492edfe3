"""What happened: every prediction, label and pair, and which label stands. What that means is for `monitor` to say.

`join` applies a batch by the `rules`. `history` holds each model's rows within their bounds, in the files of `table`,
and `index` finds them by id. Readers, in any thread, take `History.snapshot(model)`; see `snapshot`.
"""
