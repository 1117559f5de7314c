"""A record of each running command's baseline, so that after a crash the next start finishes its review."""

import fcntl
import marshal
import os
from collections.abc import Callable

from pathguard.base import state as stored
from pathguard.guard.beneath import Owned
from pathguard.guard.refusal import Verdict
from pathguard.policy.layers import Layer, Layers, Root
from pathguard.policy.model import from_settings, settings
from pathguard.policy.rules import Rules
from pathguard.sandbox.review import Baseline, Review
from pathguard.sandbox.survey import Survey

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FORMAT = 1


class Record:
    """Locked for as long as pathguard or the keeper holds `descriptor`."""

    def __init__(self, state: str, rules: Rules, tops: dict[str, str], baseline: Baseline) -> None:
        layers = rules.layers
        content = {
            "version": FORMAT,
            "project": layers.project,
            "stack": [(source, settings(policy)) for source, policy in layers.stack],
            "above": {
                folder: (source, settings(policy)) for folder, (source, policy) in layers.above.items()
            },
            "roots": [tuple(root) for root in layers.roots],
            "extras": rules.extras,
            "tops": tops,
            "baseline": tuple(baseline),
        }
        self._path = f"{state}/runs/{os.urandom(8).hex()}.record"
        draft = self._path.removesuffix(".record")
        self.descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX)
            with open(self.descriptor, "wb", closefd=False) as file:
                file.write(marshal.dumps(content))
            os.rename(draft, self._path)
        except BaseException:
            os.close(self.descriptor)
            os.remove(draft)
            raise

    def discard(self) -> None:
        """The review is done, or nothing ran."""
        os.remove(self._path)

    def release(self) -> None:
        os.close(self.descriptor)


def finish_abandoned(state: str, report: Callable[[Verdict], None]) -> None:
    for name in os.listdir(f"{state}/runs"):
        path = f"{state}/runs/{name}"
        if not name.endswith(".record"):
            continue
        try:
            with Owned(os.open(path, os.O_RDONLY)) as descriptor:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                content = stored.load(path)
                if isinstance(content, dict) and content["version"] == FORMAT:
                    _review(content, state, report)
                elif content is not None:
                    continue  # a newer pathguard's, which will see to it
                os.remove(path)
        except (BlockingIOError, FileNotFoundError):
            continue  # its command is running, or has just finished


def _review(content: "dict[str, Any]", state: str, report: Callable[[Verdict], None]) -> None:
    """Under the rules of that time: today's may protect names that were then the command's to make."""
    layers = Layers(
        content["project"],
        [Layer(source, from_settings(given)) for source, given in content["stack"]],
        {folder: Layer(source, from_settings(given)) for folder, (source, given) in content["above"].items()},
        [Root(*root) for root in content["roots"]],
        [],
    )
    rules = Rules(layers, **content["extras"])
    current = Survey(rules, content["tops"], {}, lambda folder: None)
    current.has_command_run = True
    current.refresh()
    Review(rules, Baseline(*content["baseline"]), state, report).run(current, is_final=True)
