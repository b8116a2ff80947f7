"""The error that users are meant to read."""


class UserError(Exception):
    """A problem that the user can fix. Commands print its message, which names the cause, without a traceback."""
