"""Reading the engine: the figures of each window, the report made of them, and the metrics made of that."""
