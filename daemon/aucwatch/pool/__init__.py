"""Exact figures over several daemons.

The pool finds its replicas and fetches their sketches (`targets`, `fetch`), merges like with like (`merge`), and
serves the result (`snapshot`, `server`).
"""
