"""The state of the daemon, and the commands that change it. No clock, socket or file is used in here."""
