"""A failure in words that a model can act on."""

import errno
import os
import unicodedata
from difflib import get_close_matches

from pathguard.base.display import describe
from pathguard.guard.api import Guard
from pathguard.guard.refusal import Denied
from pathguard.tools.results import ToolError
from pathguard.tools.spelling import shown

EXPECTED = (ToolError, OSError, ValueError, MemoryError)
_COMPARED_NAMES = 5000
_ADVICE = {
    errno.EISDIR: "Use list_directory or directory_tree for a folder.",
    errno.EEXIST: "Nothing was overwritten. Choose another name, or delete it first.",
    errno.ELOOP: "The links on this path form a loop.",
    errno.ENOSPC: "The disk is full. Nothing was changed.",
    errno.EDQUOT: "The disk quota is used up. Nothing was changed.",
}


def explain(guard: Guard, error: Exception) -> str:
    if isinstance(error, Denied):
        return f"Access denied - {error}"
    if isinstance(error, ToolError):
        return str(error)
    if isinstance(error, MemoryError):
        return (
            "There is not enough memory for this call. An edit needs up to five times the file's size: "
            "change so large a file with a command that streams it, such as sed."
        )
    if not isinstance(error, OSError) or not error.errno or error.errno not in errno.errorcode:
        return describe(error)
    advice = _ADVICE.get(error.errno, "")
    if error.errno == errno.ENOENT and error.filename and (near := _near_name(guard, error.filename)):
        advice = f"Did you mean '{shown(near)}'?"
    return f"{errno.errorcode[error.errno]}: {describe(error)}. {advice}".rstrip()


def _near_name(guard: Guard, path: str) -> str | None:
    """`path` with its first missing name replaced by the most similar one that is there."""
    folder, rest = path.rstrip("/"), ""
    while True:
        folder, name = os.path.split(folder)
        try:
            present = guard.listdir(folder or ".")
        except FileNotFoundError:
            if not name:
                return None
            rest = f"/{name}{rest}"
        except (OSError, ValueError):
            return None
        else:
            break
    if name in present or len(name) > 255:
        return None
    by_looks = {_looks(other): other for other in present}
    candidates = [_looks(name)] if _looks(name) in by_looks else list(by_looks)[:_COMPARED_NAMES]
    close = get_close_matches(_looks(name), candidates, n=1, cutoff=0.8)
    return os.path.join(folder, by_looks[close[0]]) + rest if close else None


def _looks(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
