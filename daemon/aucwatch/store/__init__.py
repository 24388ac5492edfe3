"""The state on disk: a journal of commands, and a checkpoint that takes the place of the journal so far."""
