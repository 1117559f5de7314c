"""A project's folder in pathguard's state: its /tmp, its caches, and what was set aside."""

import marshal
import os
from _blake2 import blake2b  # hashlib would load OpenSSL first

from pathguard.base.locations import state_folder


def digest(value: object) -> str:
    return blake2b(ascii(value).encode(), digest_size=12).hexdigest()


def project_state(project: str) -> str:
    """Made if it is missing, and private to the user."""
    label = "".join(char for char in os.path.basename(project) if char.isascii() and char.isalnum())[:30]
    os.makedirs(state_folder(), mode=0o700, exist_ok=True)
    folder = os.path.join(os.path.realpath(state_folder()), "projects", f"{label}-{digest(project)}")
    os.makedirs(folder, mode=0o700, exist_ok=True)
    return folder


def load(path: str) -> object:
    """A stored value, or None if there is none that can be read."""
    try:
        with open(path, "rb") as file:
            return marshal.loads(file.read())
    except (OSError, EOFError, ValueError, TypeError):
        return None


def store(path: str, value: object) -> None:
    temporary = f"{path}.{os.urandom(4).hex()}"
    try:
        with open(temporary, "wb") as file:
            file.write(marshal.dumps(value))  # type: ignore[arg-type]  # it raises on what it cannot take
        os.replace(temporary, path)
    except OSError:
        if os.path.exists(temporary):
            os.remove(temporary)
        raise
