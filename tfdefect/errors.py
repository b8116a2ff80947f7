"""The error that users are meant to read."""


class UserError(Exception):
    """A problem that the user can fix. Commands print its message, which names the cause, without a traceback."""


class PartlyRead(UserError):
    """A file is intact, but holds more pages or streams than were read."""


class StorageError(UserError):
    """A request to a bucket failed, also when its library tried again. A later one may succeed."""
