"""The one way in. HTTP, files, Kafka and `replay` each hand a `Submission` to the `Recorder`, and get a `Receipt`.

In the daemon, `thread.Writer` runs the recorder, and `watermark` says how far its ticks may let time go.
"""
