"""How paths are written between the tools and a model.

A name that would break a listing (a line break, a control character, bytes that are not UTF-8) is shown
as a JSON string, and is understood in that form when it comes back.
"""

import json
import os
import re

_AWKWARD = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def shown(path: str) -> str:
    if path.isprintable() and '"' not in path:
        return path
    return "/".join(json.dumps(name) if _needs_quotes(name) else name for name in path.split("/"))


def meant(path: str) -> str:
    """The path that a model's argument stands for: quoted names are unquoted, and `~` is expanded."""
    if '"' in path:
        path = "/".join(_unquoted(name) or name for name in path.split("/"))
    return os.path.expanduser(path) if path == "~" or path.startswith("~/") else path


def _needs_quotes(name: str) -> bool:
    return bool(_AWKWARD.search(name) or _unquoted(name))


def _unquoted(name: str) -> str | None:
    """The name that `shown` would have written like this, if there is one."""
    if not (name.startswith('"') and name.endswith('"')):
        return None
    try:
        inner: str = json.loads(name)
    except ValueError:
        return None
    return inner if "/" not in inner and _needs_quotes(inner) else None
