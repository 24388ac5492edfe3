"""Failures that a user can mend. Commands show the message as one line, with no traceback."""


class Failure(Exception):
    """The job could not be done: exit status 1."""


class ConfigError(Failure):
    """The call or the config is wrong: exit status 2."""


class TooLarge(Failure):
    """A body is past `limits.body_bytes`, or a reply holds too many values."""


class WritesRefused(Failure):
    """The state cannot be written now. Nothing was applied, so the same write can be tried again."""
