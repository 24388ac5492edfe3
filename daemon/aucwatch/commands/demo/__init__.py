"""`aucwatch demo`: the daemon in memory, fed by simulated models."""
