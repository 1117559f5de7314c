"""What `pathguard agent` tells the user at the end. A refusal was worded for the agent, so it is cut down
here, and `pathguard log` keeps the whole of it."""

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pathguard.agents.inside.arrival import Arrival
from pathguard.agents.inside.model import Profile
from pathguard.base.cures import Grantable, cure, cure_in
from pathguard.base.display import quoted, shell_word, without_escape_sequences
from pathguard.base.paths import contains, upward
from pathguard.guard.refusal import Verdict
from pathguard.sandbox.refusals import MISSED_BY_GIT

if TYPE_CHECKING:
    from pathguard.journal.outcome import Outcome
    from pathguard.journal.set_aside import Offer

_MOST_WARNINGS = 8
_MOST_REFUSALS = 5
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_FOR_THE_AGENT = (
    r" Commands have their own [^.]+, without the user's files\.$"
    r"| For temporary files, use \$TMPDIR\."
    r"| What is kept there can run outside the sandbox, so a change is best left to the user\..*"
    r"|, or add that line to files\.\w+ in pathguard\.toml and run `pathguard trust`"
)


def refusals(arrival: Arrival, denials: list[Verdict], offers: dict[str, "Offer"]) -> Iterator[str]:
    project = arrival.layers.project
    own = [os.path.realpath(folder) for folder in arrival.places.folders.values()]
    warnings, refused, idle, its_own = [], [], [], []
    for denial in denials:
        if any(contains(folder, denial.path) for folder in own):
            its_own += [denial.path] * (denial.kind == "refused")
        elif denial.kind == "refused" and re.fullmatch(arrival.profile.idle, denial.path):
            idle.append(_from_home(denial.path.removesuffix(":443").removeprefix(f"{project}/")))
        elif denial.kind == "refused":
            refused.append(denial)
        elif denial.kind == "set aside" and (offer := offers.get(denial.path)):
            warnings.append(_set_aside(denial, offer.command, project))
        elif _kind_of_cure(denial) is not Grantable.PUBLISH:  # the server has ended with the agent
            warnings.append(_shortened(denial, project))
    if its_own:
        yield f"refused the use or change of some of the agent's own files, such as {quoted(its_own[0])}"
    if idle:
        yield f"refused the agent's background requests, which it works without: {', '.join(_once(idle))}"
    warnings, lines = _once(warnings), _once([_shortened(each, project) for each in _outermost(refused)])
    yield from (*warnings[:_MOST_WARNINGS], *lines[:_MOST_REFUSALS])
    if rest := len(warnings[_MOST_WARNINGS:] + lines[_MOST_REFUSALS:]):
        yield f"and {rest:,} more, which `pathguard log --refusals` lists and `pathguard allow` offers"


def _once(lines: list[str]) -> list[str]:
    return list(dict.fromkeys(lines))


def _kind_of_cure(denial: Verdict) -> Grantable | None:
    offer = cure_in(denial.message)
    return offer[0] if offer else None


def _outermost(refused: list[Verdict]) -> Iterator[Verdict]:
    """Leaves out a path below one that was refused alike."""
    keys = [(denial.reason, _kind_of_cure(denial), denial.path) for denial in refused]
    known = set(keys)
    for denial, (reason, kind, path) in zip(refused, keys, strict=True):
        above = upward(os.path.normpath(path))[1:] if re.match("/[^/]", path) else []
        if not any((reason, kind, folder) in known for folder in above):
            yield denial


def _set_aside(denial: Verdict, command: str, project: str) -> str:
    name = quoted(os.path.relpath(denial.path, project))
    if denial.message.startswith("WARNING") and os.path.lexists(denial.path):
        return (
            f"WARNING: git could not update the protected {name}. The old file stays and shows as modified. "
            f"Unless that is your own edit, a commit may have reverted it. To take git's version: {command}"
        )
    by_git = ", so git shows it as deleted" * denial.message.endswith(MISSED_BY_GIT)
    return f"set aside {name}, which is protected{by_git}. To put it in place: {command}"


def _shortened(denial: Verdict, project: str) -> str:
    """Only known phrases go, so that no warning is lost."""
    text = re.sub(_FOR_THE_AGENT, "", denial.message)
    start, is_outside, advice = text.rpartition(f" outside the project {quoted(project)}.")
    if is_outside and (verb := re.match(r"Refused to \w+", start)):
        text = f"{verb[0]} {quoted(denial.path)}, outside the project.{advice}"
    if os.path.isabs(denial.path):
        text = text.replace(quoted(denial.path), quoted(_from_home(denial.path)))
    if not (offer := cure_in(text)):
        return text
    kind, value = offer
    start, is_cure, rest = text.rpartition(f", {cure(kind, value)}")
    if not is_cure:
        return text
    start = start.removesuffix(" once it exists")
    start += ", make it first" * (kind is Grantable.WRITE and not os.path.exists(value))
    short = _from_home(value)
    word = f"~/{shell_word(short[2:])}" if short != value else shell_word(value)
    command = f"pathguard allow {kind.value} {word}"
    return f"{start}: `{command}`.{rest}" if rest else f"{start}: {command}"


def _from_home(path: str) -> str:
    home = os.path.expanduser("~/")
    return f"~/{path.removeprefix(home)}" if path.startswith(home) and home != "/" else path


def way_to_resume(profile: Profile, output: bytes) -> str:
    """The command that the agent prints finds nothing outside. Of its output, only a UUID is taken."""
    latest, by_id = profile.resuming
    text = without_escape_sequences(os.fsdecode(output))
    printed = re.findall(rf"\b{profile.name} ({re.escape(by_id)} {_UUID})", text) if by_id else []
    return f"to resume, inside as before: pathguard agent {profile.name} {printed[-1] if printed else latest}"


def changes(outcome: "Outcome | None") -> Iterator[str]:
    if outcome is None:
        yield "the journal did not keep the agent's changes, so this run cannot be rewound"
    elif not outcome.changes:
        yield "the agent changed no files"
    else:
        yield f"the agent {'changed ' * outcome.changes[0].isdigit()}{outcome.changes}"
        also = ", and what other agents have changed since" * outcome.shares_its_time
        yield f"to take the whole run back{also}: pathguard rewind {outcome.entry}"
