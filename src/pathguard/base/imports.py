"""Keeping the agent's files from being imported in place of a module that pathguard loads on first use."""

import os
import sys
from collections.abc import Collection

from pathguard.base.links import stays_out_of

# The packages that a program reaches through the public names, each with all that is below it.
_LIBRARY = ("base", "git", "guard", "journal", "lines", "policy", "sandbox", "tools")
# Every module from outside pathguard that one of its functions imports.
LATE_IMPORTS = (
    "asyncio", "base64", "concurrent.futures", "ctypes", "difflib", "encodings.idna", "h11", "hashlib",
    "http", "idna", "ipaddress", "json", "resource", "shlex", "shutil", "socket", "struct", "subprocess",
    "tempfile", "tomllib", "unicodedata", "urllib.parse", "sqlite3", "configparser", "html",
    "ssl", "zlib", "cryptography.x509", "tomlkit", "xml.etree.ElementTree", "yaml", "logging",
)  # fmt: skip


def forestall_shadowing(writable_roots: Collection[str]) -> None:
    """A script that lies in the project has it on `sys.path`, where a new `regex.py` would win. So in
    that case everything is imported now, before an agent has had its turn."""
    installed = os.path.abspath(f"{__file__}/../../..")
    # An agent that can write where pathguard or its dependencies are installed has no need to shadow them.
    entries = [os.path.abspath(entry) for entry in sys.path if not entry.endswith("site-packages")]
    if all(entry == installed or stays_out_of(writable_roots, entry) for entry in entries):
        return
    for name in LATE_IMPORTS:
        __import__(name)
    for package in _LIBRARY:
        if package != "sandbox" or sys.platform == "linux":
            _import_all(installed, f"pathguard/{package}")


def _import_all(installed: str, package: str) -> None:
    for folder, _, files in os.walk(f"{installed}/{package}"):
        for file in files:
            if file.endswith(".py") and file != "__init__.py":
                __import__(os.path.relpath(f"{folder}/{file[:-3]}", installed).replace("/", "."))
