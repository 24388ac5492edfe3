"""What the history means under the config in force: windows, cohorts, references and signals.

`engine` applies commands. A `follower` turns each model's new rows into `joined` rows, which `routing` hands to the
streams of a `monitor`. `recompute` plays a whole history into a fresh monitor, and `policy` chooses how labels count.
"""
