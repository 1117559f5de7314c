"""Records of the project policy files that the user has accepted.

A record holds the file's hash and where its roots resolved. A change to either voids it.
"""

import os

from pathguard.base.display import printable
from pathguard.base.errors import PolicyError
from pathguard.base.locations import state_folder
from pathguard.base.settings_files import read_settings_file

FORMAT = 1


def doubt(path: str, data: bytes, roots: dict[str, str]) -> str | None:
    """Why the file at `path` is not trusted, or None if it is."""
    record_path = _record_path(path)
    stored = read_settings_file(record_path)
    if stored is None:
        return "is not trusted"
    import json

    try:
        record = json.loads(stored)
        version, digest, trusted_roots = record["version"], record["sha256"], record["roots"]
    except (ValueError, KeyError, TypeError):
        return f"has a damaged trust record ({record_path})"
    if version != FORMAT:
        return "was trusted by a newer pathguard"
    if digest != _digest(data):
        return "has changed since it was trusted"
    if trusted_roots != roots:
        return "names a folder that now resolves elsewhere than when it was trusted"
    return None


def grant(path: str, data: bytes, roots: dict[str, str]) -> None:
    import json
    import tempfile

    record_path = _record_path(path)
    folder = os.path.dirname(record_path)
    record = {"version": FORMAT, "path": path, "sha256": _digest(data), "roots": roots}
    try:
        os.makedirs(state_folder(), mode=0o700, exist_ok=True)
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
            json.dump(record, file, indent=2)
        os.replace(file.name, record_path)
    except OSError as error:
        raise PolicyError(f"cannot record trust in {printable(folder)}: {error.strerror}") from None


def revoke(path: str) -> bool:
    """Forget the record for `path`, and say whether there was one."""
    try:
        os.remove(_record_path(path))
    except FileNotFoundError:
        return False
    return True


def _record_path(path: str) -> str:
    return os.path.join(state_folder(), "trust", _digest(os.fsencode(path)) + ".json")


def _digest(data: bytes) -> str:
    import hashlib

    return hashlib.sha256(data).hexdigest()
