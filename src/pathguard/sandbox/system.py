"""The system folders that every command sees, and the secrets in them."""

import os
import stat

from pathguard.policy.locations import contains

_FOLDERS = (
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt",
    "/nix/store", "/gnu/store", "/run/current-system", "/sys/devices/system/cpu",
)  # fmt: skip
# How many levels of each are searched. Programs fill the rest, and searching it would take seconds.
_SEARCHED = {"/etc": 32, "/usr/local/etc": 32, "/opt": 2}
# Readable by all, but this is where the variables that the allow-list leaves out are often set.
_ALWAYS_SECRET = ("/etc/environment",)


def system_folders() -> tuple[list[str], list[tuple[str, str]]]:
    """The folders, and the links that stand in for some of them."""
    folders, links = [], []
    for path in _FOLDERS:
        if os.path.islink(path):
            links.append((path, os.readlink(path)))
        elif os.path.isdir(path):
            folders.append(path)
    return folders, links


def system_secrets(skipped: list[str]) -> list[str]:
    """What this user can read there and others cannot. Root in the sandbox still owns those files."""
    secrets = [path for path in _ALWAYS_SECRET if os.path.isfile(path) and os.path.getsize(path)]
    pending = [(os.path.realpath(top), levels) for top, levels in _SEARCHED.items() if os.path.isdir(top)]
    for folder, levels in pending:
        if any(contains(other, folder) for other in skipped):
            continue
        try:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            continue
        with os.scandir(descriptor) as entries:
            for entry in entries:
                if entry.is_symlink():
                    continue
                try:
                    mode = entry.stat(follow_symlinks=False).st_mode
                except OSError:
                    continue
                if stat.S_ISDIR(mode) and mode & stat.S_IXOTH:
                    if levels > 1:
                        pending.append((f"{folder}/{entry.name}", levels - 1))
                elif stat.S_ISDIR(mode) or not mode & stat.S_IROTH or stat.S_ISSOCK(mode):
                    path = f"{folder}/{entry.name}"
                    needed = os.X_OK if stat.S_ISDIR(mode) else os.R_OK
                    if os.access(path, needed) and not any(contains(path, other) for other in skipped):
                        secrets.append(path)
        os.close(descriptor)
    return secrets
