"""The journal's own failures."""


class JournalError(OSError):
    """The journal cannot be used, or cannot do what was asked. No project file was changed."""


class Conflicts(JournalError):
    """Its message has a line for each thing that is in the way."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.lines = message.split("\n")
