"""The one way in. HTTP, files, Kafka and `replay` each hand a `Submission` to the `Recorder`, and get a `Receipt`.

In the daemon, `thread.Writer` runs the recorder, and `watermark` says how far its ticks may let time go.
"""

Positions = dict[tuple[str, str], bytes | None]
"""By source and name. None deletes one. It stands here so that `send` need not import the engine."""
