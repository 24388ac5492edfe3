"""JSON Lines and JSON arrays: find the events in the text, and turn them into columns."""
