"""Which of a model's inputs changed. `binning` turns values into bytes, and `monitor` watches the bytes.

The monitor is its own bounded state, like the detectors of `aucsketch.drift`, and as indifferent to batches and saves.
"""
