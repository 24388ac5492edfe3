"""Exact figures over several daemons.

A daemon turns its windows into a sketch (`offer`, `encode`). The pool finds its replicas and fetches their sketches
(`targets`, `fetch`, `decode`), merges like with like (`merge`), and serves the result (`survey`, `server`).
"""
