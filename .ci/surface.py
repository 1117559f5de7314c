"""Fails unless every line of a release's pinned surface still holds. A line may have grown since: by optional
parameters, or by more choices."""

import inspect
import re
import sys
from pathlib import Path

TODAY = Path(__file__).parents[1] / "tests/fixtures/public-surface.txt"  # a test holds it to the code
_CALLABLE = re.compile(r"(class \w+\(.*?\): |[\w.]+)(\(.*\))")
_CHOICES = re.compile(r"(pathguard \S+ \S+ )(\S+)")


def parameters(signature):
    names = {"mappingproxy": dict}
    exec(f"def function{signature}: pass", names)
    return list(inspect.signature(names["function"]).parameters.values())


def extends(old, new):
    """Whether each call that fits the old signature means the same under the new one."""
    old, new = parameters(old), parameters(new)
    positional = [each for each in old if each.kind < each.KEYWORD_ONLY]
    return (
        new[: len(positional)] == positional
        and all(each in new for each in old)
        and all(each in old or each.default is not each.empty for each in new)
    )


def still_holds(line, today):
    if line == today:
        return True
    if (old := _CALLABLE.fullmatch(line)) and (new := _CALLABLE.fullmatch(today)):
        return old[1] == new[1] and extends(old[2], new[2])
    if (old := _CHOICES.fullmatch(line)) and (new := _CHOICES.fullmatch(today)):
        return old[1] == new[1] and set(old[2].split("|")) <= set(new[2].split("|"))
    return False


released, pinned = Path(sys.argv[1]).read_text().splitlines(), TODAY.read_text().splitlines()
broken = [line for line in released if not any(still_holds(line, today) for today in pinned)]
if broken or not released:
    sys.exit("\n".join(["These were released, and no longer hold:", *broken]))
