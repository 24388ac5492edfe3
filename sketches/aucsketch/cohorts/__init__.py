"""Predictions grouped by when they were made, so that their AUC can be read at any age."""
