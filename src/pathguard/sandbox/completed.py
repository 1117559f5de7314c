"""`Completed`. It is apart because `dataclasses` is slow to import, and the command line does without."""

from dataclasses import dataclass
from typing import Any

from pathguard.guard.refusal import Verdict


@dataclass(frozen=True)
class Completed:
    """A finished command. `returncode` is negative for a signal. Output is bytes unless `text` was set.

    `denials` are the refusals that it met, and `unenforced` is what the backend could not promise.
    """

    returncode: int
    stdout: Any
    stderr: Any
    timed_out: bool
    denials: tuple[Verdict, ...]
    unenforced: tuple[str, ...]
