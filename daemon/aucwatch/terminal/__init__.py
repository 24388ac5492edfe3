"""What `replay` and `send` share: the files named on the command line, and messages to the terminal."""
