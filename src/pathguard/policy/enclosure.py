"""How a hook or a server learns that `pathguard agent` has put the whole agent inside.

By a file that only root could make on the host. A variable would not do: a project's `.env` can set one.
Where there are no mounts the file does not exist, and the broker answers for it.
"""

import os

from pathguard.policy.layers import Layers

FILE = "/run/pathguard/agent"


def is_enclosed() -> bool:
    return _content() is not None


def _content() -> bytes | None:
    try:
        # With this flag the open reaches the broker, even where reads are native.
        with open(os.open(FILE, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
            return file.read()
    except OSError:
        return None


def _flags_of(layers: Layers) -> list[str]:
    policies = [layer.policy for layer in layers.stack]
    patterns = (
        (key, line) for key in ("deny", "protect") for policy in policies for line in getattr(policy, key)
    )
    flags = [f"--{key}={line}" for key, line in patterns if not line.startswith("!")]
    return flags + ["--read-only"] * any(policy.read_only for policy in policies)


def tightening_of(layers: Layers) -> bytes:
    """The file's content."""
    return os.fsencode("\n".join(_flags_of(layers)))


def not_in_force(layers: Layers) -> list[str]:
    """The flags that would tighten the walls as much as these layers do."""
    in_force = os.fsdecode(_content() or b"").split("\n")
    return [flag for flag in _flags_of(layers) if flag not in in_force]
