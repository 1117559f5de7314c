"""`pathguard hook`"""

import json
import sys

from pathguard.agents.hooks.answering import MAX_PAYLOAD_BYTES, Hook
from pathguard.agents.hooks.dialects import DIALECTS
from pathguard.policy.layers import gather

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace


def run_plain(arguments: list[str]) -> int | None:
    """The two forms that `init` writes, without argparse, which would add a fifth to every tool call."""
    agent, *flags = arguments or [""]
    if agent not in DIALECTS or not (flags == [] or (len(flags) == 2 and flags[0] == "--root" and flags[1])):
        return None
    return _reply(Hook(agent, flags[1] if flags else None, gather, [], journal=True))


def run(options: "Namespace") -> int:
    from pathguard.cli.project import flags_of, layers_of

    hook = Hook(
        options.agent,
        options.root,
        lambda root: layers_of(options, root),
        flags_of(options),
        journal=options.journal,
    )
    return _reply(hook)


def _reply(hook: Hook) -> int:
    print(json.dumps(hook.answer(sys.stdin.buffer.read(MAX_PAYLOAD_BYTES + 1))), flush=True)
    return 0
