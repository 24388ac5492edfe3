"""Drift detectors, one to a module: `sequential`, `level` and `scores`, and the `reference` that the first two need.

Each detector is a msgspec Struct that is its own bounded state: encode it to save it. Its results do not depend, to
the last bit, on how the input is cut into batches or on where it was saved and restored.
"""
