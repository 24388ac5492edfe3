"""The running daemon: the one writer, the sources' threads, and starting, reloading and stopping."""
