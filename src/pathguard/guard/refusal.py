"""What a refusal looks like to the caller."""

import errno
from typing import Literal, NamedTuple

Access = Literal["read", "write", "delete"]
Reason = Literal["outside", "denied", "protected", "read-only", "special", "hard-link", "limit", "network"]
VerdictKind = Literal["allowed", "refused", "set aside", "warning"]


class Denied(PermissionError):
    """The guard refused an operation, and changed nothing.

    `reason` is the kind of refusal, `rule` the pattern and where it was written (if a pattern was the
    cause), and `filename` the path as it was given.
    """

    def __init__(
        self, message: str, reason: Reason, rule: str | None = None, path: str | None = None
    ) -> None:
        super().__init__(errno.EACCES, message, path)
        self.reason = reason
        self.rule = rule

    def __str__(self) -> str:
        return self.strerror or ""

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.strerror, self.reason, self.rule, self.filename)


class Verdict(NamedTuple):
    """What an operation would meet at this moment. It is advice, not a permit: the tree can change.

    `path` is where the path really lands. `message` tells nothing about what exists outside the roots.
    """

    allowed: bool
    reason: Reason | None
    path: str
    rule: str | None
    message: str

    def __bool__(self) -> bool:
        return self.allowed  # as a tuple, even a refusal would be true

    @property
    def kind(self) -> VerdictKind:
        """Among a command's denials, "set aside" is a file that was kept elsewhere, and "warning" is
        something that happened and should be looked at. It is no field, so the tuple keeps its length."""
        return "allowed" if self.allowed else "refused"


class SetAside(Verdict):
    __slots__ = ()

    @property
    def kind(self) -> VerdictKind:
        return "set aside"


class Caution(Verdict):
    __slots__ = ()

    @property
    def kind(self) -> VerdictKind:
        return "warning"
