"""The HTTP side: routes, who may write, and what a client may hold."""
