"""How a hook or a server learns that `pathguard agent` has put the whole agent inside.

By a file that only root could make on the host. A variable would not do: a project's `.env` can set one.
"""

import os

from pathguard.policy.layers import Layers

FILE = "/run/pathguard/agent"


def is_enclosed() -> bool:
    return os.path.exists(FILE)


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
    with open(FILE, "rb") as file:
        in_force = os.fsdecode(file.read()).split("\n")
    return [flag for flag in _flags_of(layers) if flag not in in_force]
