"""Failures that a user can mend. Commands show the message as one line, with no traceback."""


class Failure(Exception):
    """The job could not be done: exit status 1."""


class ConfigError(Failure):
    """The call or the config is wrong: exit status 2."""


class WritesRefused(Failure):
    """The state cannot be written now. Nothing was applied, so the same write can be tried again."""
