"""The one exception that users see."""


class SnapcubeError(Exception):
    """Something a user can cause and fix. The message is one line: the cause, then the remedy."""
