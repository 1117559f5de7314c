"""What is fuzzed. A target may fail only with its own error, and must agree with its oracle if it has one.

Each takes a scratch folder and returns the check for one input. \\x01 separates an input's fields.

Every parser of what an agent, a command, a server or the user writes has one. These have none: the kernel's
records of a fixed layout, the lists in /etc that only root writes, and what pathguard's own processes write
with `marshal`, `pickle` and SQLite.
"""

from fuzz_targets import (  # noqa: F401
    broker,
    git,
    guard,
    home,
    hooks,
    inside,
    messages,
    network,
    policy,
    records,
    secrets,
    tools,
)
from fuzz_targets.harness import TARGETS

__all__ = ["TARGETS"]
