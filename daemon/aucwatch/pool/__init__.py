"""Exact figures over several daemons.

The pool finds its replicas and fetches their sketches (`targets`, `fetch`), merges like with like (`merge`), and
says what it found (`snapshot`). Between fetches it remembers (`memory`) which daemons there were (`members`), how
their labels fared (`joins`), and the references (`drift`).
"""
