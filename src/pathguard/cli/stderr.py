"""The command line's own lines on standard error."""

import sys

from pathguard.base.display import printable


def notify(message: str) -> None:
    print(f"pathguard: {printable(message)}", file=sys.stderr, flush=True)
