"""The journal's own failure."""


class JournalError(OSError):
    """The journal cannot be used, or cannot do what was asked. No project file was changed."""
