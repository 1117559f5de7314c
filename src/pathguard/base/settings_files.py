"""Reading a settings file that an agent may have replaced with anything."""

import os
import stat

from pathguard.base.display import printable
from pathguard.base.errors import PolicyError

MAX_BYTES = 4 * 1024 * 1024


def read_settings_file(path: str) -> bytes | None:
    """The bytes of a small regular file, or None if there is no such name. Never blocks."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except (FileNotFoundError, NotADirectoryError):
        if os.path.islink(path):
            raise PolicyError(f"{printable(path)}: it is a link to a missing file") from None
        return None
    except OSError as error:
        raise PolicyError(f"{printable(path)}: {error.strerror}") from None
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise PolicyError(f"{printable(path)}: it is not a regular file")
        with open(descriptor, "rb", closefd=False) as file:
            data = file.read(MAX_BYTES + 1)
    finally:
        os.close(descriptor)
    if len(data) > MAX_BYTES:
        raise PolicyError(f"{printable(path)}: it is larger than {MAX_BYTES >> 20} MiB")
    return data


def read_or_empty(path: str) -> bytes:
    """For another program's file. One that the program could not read either is empty."""
    try:
        # An empty one may be waiting for its staged bytes, and opening it would break the broker's lease.
        return (os.path.getsize(path) and read_settings_file(path)) or b""
    except (OSError, PolicyError, ValueError):
        return b""
