"""Predictions and labels meet by id. `rules` says how; the other modules hold the ids."""
