"""What to say when the disk that holds the state is full."""

import os

from pathguard.base.display import in_units, quoted
from pathguard.base.locations import state_folder
from pathguard.sandbox.state.trees import size_of

_LITTLE_BYTES = 1 << 20
_FEW_INODES = 16
_KNOWN_AS = {"tmp": "/tmp", "cache": "~/.cache"}


def full_disk_advice(own: str | None = None) -> str:
    """Nothing if there is room. It names no state folder but `own`, since the text may go to an agent."""
    try:
        top = os.path.realpath(state_folder())
        disk = os.statvfs(top)
    except (OSError, ValueError):
        return ""
    # Some file systems give no totals.
    has_no_bytes = disk.f_blocks and disk.f_bavail * disk.f_frsize < _LITTLE_BYTES
    if not (has_no_bytes or (disk.f_files and disk.f_favail < _FEW_INODES)):
        return ""
    where = f"Commands' /tmp and ~/.cache are kept there, in {quoted(top)}."
    if own:
        size, name = max((size_of(f"{own}/{name}"), name) for name in _KNOWN_AS)
        if size >= _LITTLE_BYTES:
            path = quoted(f"{own}/{name}")
            where = f"Commands have left {in_units(size)} in their {_KNOWN_AS[name]}, which is {path}."
    return (
        f"The disk that holds pathguard's state is full. {where} "
        "`pathguard clean` frees that, once the project's commands and servers have ended."
    )
