"""Keeping the agent's files from being imported in place of a module that pathguard loads late."""

import os
import sys
from collections.abc import Collection

from pathguard.base.links import stays_out_of

# Every module from outside pathguard that is imported after start-up, directly or by way of our own.
LATE_IMPORTS = (
    "asyncio", "base64", "concurrent.futures", "ctypes", "difflib", "encodings.idna", "h11", "hashlib",
    "http", "idna", "ipaddress", "json", "resource", "shlex", "shutil", "socket", "struct", "subprocess",
    "tempfile", "tomllib", "unicodedata", "urllib.parse", "sqlite3",
)  # fmt: skip


def forestall_shadowing(writable_roots: Collection[str]) -> None:
    """A script that lies in the project has it first on `sys.path`, where a new `json.py` would win."""
    for entry in sys.path:
        if os.path.basename(entry).endswith(".zip") and entry.startswith(sys.base_prefix):
            return  # the standard library starts here, and nothing after it can take its place
        if not stays_out_of(writable_roots, os.path.abspath(entry)):
            break
    for name in LATE_IMPORTS:
        __import__(name)
