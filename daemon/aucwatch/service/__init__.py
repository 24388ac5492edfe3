"""The running daemon: the sources' threads, and starting, reloading and stopping."""
