"""Which of the paths that a command complained of are refused by the policy.

The broker knows each change that it refuses. A read meets only the kernel, which says "Permission denied"
or "No such file", and so does a change where there is no broker. For those the rule is found afterwards, from
the command's output. That output is untrusted: no answer depends on what exists outside the roots.
"""

import os
import re
from collections.abc import Callable, Iterator
from enum import Enum
from typing import NamedTuple

from pathguard.base.cures import cure, cure_in
from pathguard.base.display import quoted, shell_word, without_escape_sequences
from pathguard.base.locations import home_folder
from pathguard.base.paths import contains, upward
from pathguard.base.state import existing_state
from pathguard.guard import advice
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Access, Denied, Verdict
from pathguard.guard.resolve import UntrustedPath
from pathguard.policy import commands
from pathguard.policy.commands import Change, Outcome
from pathguard.policy.rules import Place
from pathguard.sandbox import refusals
from pathguard.sandbox.io.pump import TAIL_BYTES

MAX_DENIALS = 5
_MAX_COMPLAINTS = 100
_LONGEST_LINE = 2000


class Symptom(Enum):
    """Each value matches the words for it. Left uncompiled, since most commands succeed."""

    READ_ONLY = r"read-only file ?system|\bEROFS\b"
    BUSY = r"(?:device or )?resource busy|\bEBUSY\b"
    FORBIDDEN = r"permission denied|operation not permitted|\bEACCES\b|\bEPERM\b|unsupported file type"
    MISSING = r"no such file|directory nonexistent|\bENOENT\b|cannot find module|(?<=: )not found$"


_QUOTED = r"""(?<!\w)(?:['`]([^']+)'|"([^"]+)"|\u2018([^\u2019]+)\u2019)"""
_WORDS_BEFORE_PATH = (
    r"(?:cannot|can't|could not|couldn't|unable to|failed to) \w+ "
    r"(?:(?:to|config|regular|output|temporary|file|directory) )*"
    r"|(?:open|mkdir|remove|l?stat|chdir) "
    r"|[^/]* (?=/)"
)
_WRITING = r"(?i)\b(?:create|touch|mkdir|write|writing|remove|unlink|rename|move|lock|output file)\b"
_GIT_PREFIXES = ("error: ", "fatal: ", "warning: ")
_NO_SPACE = rb"(?i)no space left on device|\bENOSPC\b|disk is full"
_NO_REMOTE = r"fatal: (?:'(.+)' does not appear to be a git repository|repository '(.+)' does not exist)"
_USES_OF_A_REMOTE: dict[Access, str] = {"read": "fetch or clone from", "write": "push to"}
_KERNEL_FOLDERS = ("/proc", "/dev", "/sys")


class _Complaint(NamedTuple):
    path: str
    symptom: Symptom
    access: Access
    from_git: bool


def denials(
    gate: Gate, is_visible: Callable[[str], bool], cwd: str, output: bytes, *, has_failed: bool = True
) -> list[Verdict]:
    """The refusals behind the errors at the end of `output`, from a command that started in `cwd`."""
    folder = os.path.normpath(os.path.join(gate.project, cwd))
    found: dict[str, Verdict] = {}
    for complaint in list(dict.fromkeys(_complaints(output)))[-_MAX_COMPLAINTS:]:
        try:
            verdict = _explain(gate, is_visible, folder, complaint)
        except (OSError, ValueError):  # not a path after all
            continue
        if verdict is not None and (has_failed or _is_telling(gate, complaint, verdict)):
            found.setdefault(verdict.path, verdict)
        if len(found) == MAX_DENIALS:
            break
    remotes = _local_remotes(gate, is_visible, folder, output)
    return [*found.values(), *remotes, *_full_disk(gate, output)][:MAX_DENIALS]


def _local_remotes(gate: Gate, is_visible: Callable[[str], bool], cwd: str, output: bytes) -> list[Verdict]:
    """Git has the same words for a push as for a fetch, so each gets its own cure. A clone has others."""
    lines = without_escape_sequences(os.fsdecode(output[-TAIL_BYTES:])).splitlines()
    matches = (re.search(_NO_REMOTE, line) for line in lines if len(line) <= _LONGEST_LINE)
    found = []
    for remote, cloned in list(dict.fromkeys(match.groups() for match in matches if match))[-MAX_DENIALS:]:
        start = _top_of_repository(gate, cwd) if remote else cwd
        path = os.path.join(start, re.sub(r"^~(?=/)", lambda _: home_folder(), remote or cloned), "")
        for access, use in _USES_OF_A_REMOTE.items():
            try:
                verdict = gate.run(_verdict, path, access)
            except (OSError, ValueError):  # not a path after all
                break
            if verdict.reason != "outside" or is_visible(verdict.path) or (cloned and access == "write"):
                break
            offer = cure_in(verdict.message)
            cause = f"Git cannot {use} {quoted(verdict.path)}, outside the project"
            found.append(
                verdict._replace(message=f"{cause}. To allow it, {cure(*offer)}") if offer else verdict
            )
    return found


def _is_telling(gate: Gate, complaint: _Complaint, verdict: Verdict) -> bool:
    """Programs that succeed also look for files that no machine has. Those are seldom near the user's own."""
    near = (home_folder(), os.path.dirname(gate.project))
    is_near = any(folder != "/" and contains(folder, verdict.path) for folder in near)
    return complaint.symptom is not Symptom.MISSING or is_near or verdict.reason != "outside"


def _full_disk(gate: Gate, output: bytes) -> list[Verdict]:
    """The command knows its /tmp only by that name, which is not the host's."""
    if not re.search(_NO_SPACE, output[-TAIL_BYTES:]):
        return []
    from pathguard.sandbox.state.space import full_disk_advice

    message = full_disk_advice(existing_state(gate.project, gate.project_descriptor))
    return [Verdict(False, "limit", "", None, message)] if message else []


def _complaints(output: bytes) -> Iterator[_Complaint]:
    text = without_escape_sequences(os.fsdecode(output[-TAIL_BYTES:]))
    error = re.compile("|".join(f"(?P<{each.name}>{each.value})" for each in Symptom), re.IGNORECASE)
    for line in text.splitlines():
        line = re.sub(r"can't cd to (.*)", r"\1: No such file", line.strip())  # dash gives no cause
        line = re.sub(r"^(/.*) \(from \$GOPATH\)$", r"\1: No such file", line)
        before, as_in_java, _ = line.partition(" (Permission denied)")
        line = f"{before.rpartition(' ')[2]}: Permission denied" if as_in_java else line
        match = error.search(line) if len(line) <= _LONGEST_LINE else None
        if match is None or (match[0].lower() == "not found" and not re.match(r"\S+: \d+: ", line)):
            continue
        symptom = next(each for each in Symptom if match[each.name])
        for path in _paths(line, match.start()):
            if not error.search(path):
                access = _access(symptom, line.replace(path, ""))
                yield _Complaint(path, symptom, access, line.startswith(_GIT_PREFIXES))


def _paths(line: str, error_at: int) -> list[str]:
    """What the line quotes, or else the field before the error, as in `cat: PATH: Permission denied`."""
    if in_quotes := re.findall(_QUOTED, line):
        return ["".join(groups) for groups in in_quotes[:2]]
    before, after = line[:error_at], line[error_at:]
    if before.endswith(": ") and re.fullmatch(r"[a-z -]+: .+", after):  # zsh puts the path last
        return [after.partition(": ")[2]]
    if not before.endswith(": "):
        return []
    field = before[:-2].rpartition(": ")[2]
    words = re.match(_WORDS_BEFORE_PATH, field)
    return [field[words.end() :] if words else field]


def _access(symptom: Symptom, words: str) -> Access:
    if symptom is Symptom.BUSY:
        return "delete"
    return "write" if symptom is Symptom.READ_ONLY or re.search(_WRITING, words) else "read"


def _explain(
    gate: Gate, is_visible: Callable[[str], bool], cwd: str, complaint: _Complaint
) -> Verdict | None:
    start = _top_of_repository(gate, cwd) if complaint.from_git else cwd
    path = complaint.path if start == gate.project else os.path.join(start, complaint.path)
    verdict = gate.run(_verdict, path, complaint.access)
    if verdict.allowed or verdict.reason == "special":
        return None
    place = gate.rulebook.for_changing().place(verdict.path, os.path.isdir(verdict.path))
    if place.git_folder and verdict.reason in ("protected", "outside") and not commands.protection_of(place):
        return _explain_in_git(place, complaint)
    if verdict.reason == "outside":
        if contains(gate.rulebook.own.state, verdict.path) and complaint.symptom is Symptom.MISSING:
            return None  # under Landlock, the command's own home and /tmp lie there
        return _explain_outside(gate.project, verdict, complaint, is_visible)
    if complaint.symptom is Symptom.MISSING:
        # A name is hidden only by a denied folder above it. Any other is plainly not there.
        folder = gate.run(_verdict, os.path.dirname(verdict.path) + "/", "read")
        return verdict if folder.reason == "denied" else None
    if verdict.reason == "denied" and complaint.from_git:
        command = f"git update-index --skip-worktree {shell_word(complaint.path)}"
        return _adding(verdict, f"If git tracks it, `{command}` makes git pass over it, and it stays denied.")
    return verdict


def _explain_in_git(place: Place, complaint: _Complaint) -> Verdict | None:
    """Unlike the file tools, commands may write git's data. Without a broker, the rest is locked."""
    if complaint.symptom not in (Symptom.READ_ONLY, Symptom.BUSY):
        return None
    kind = commands.kind_of(place, os.path.isdir(place.path))
    if commands.outcome_of(Change.WRITE, kind, place) is Outcome.REFUSE:
        return refusals.by_table(Change.WRITE, kind, place)
    return refusals.by_table(Change.WRITE, kind, place, refusals.LOCKED_WITHOUT_A_BROKER)


def _verdict(gate: Gate, path: UntrustedPath, access: Access) -> Verdict:
    """`advice.explain`, as if nothing outside the roots were a link."""
    landing = gate.resolve(path, "never" if access == "delete" else "always")
    if not gate.roots.locate(landing.apparent):
        try:
            gate.judge(landing._replace(path=landing.apparent, lost_outside=True), access)
        except Denied as refusal:
            return Verdict(False, refusal.reason, landing.apparent, refusal.rule, str(refusal))
    verdict, _ = advice.explain(gate, path, access)
    return verdict if gate.roots.locate(verdict.path) else verdict._replace(path=landing.apparent)


def _explain_outside(
    project: str, verdict: Verdict, complaint: _Complaint, is_visible: Callable[[str], bool]
) -> Verdict | None:
    if any(contains(folder, verdict.path) for folder in _KERNEL_FOLDERS):
        return None
    if is_visible(verdict.path):
        return (
            None
            if complaint.symptom in (Symptom.MISSING, Symptom.BUSY) or complaint.access == "read"
            else verdict
        )
    if complaint.symptom is Symptom.MISSING and _is_temporary(project, verdict.path):
        offer = cure_in(verdict.message)
        cause = f"Commands have their own /tmp, at $TMPDIR, and {quoted(verdict.path)} is not in it."
        advice = f" Only if it is one of the user's files on the host, {cure(*offer)}" if offer else ""
        return verdict._replace(message=cause + advice)
    for folder, name in ((home_folder(), "home folder"), ("/tmp", "/tmp, at $TMPDIR")):
        if folder != "/" and contains(folder, verdict.path):
            return _adding(verdict, f"Commands have their own {name}, without the user's files.")
    return verdict


def _is_temporary(project: str, path: str) -> bool:
    """Then a command more likely means its own file than the host's, unless the user works beside it."""
    for tmp in ("/tmp/", "/var/tmp/"):
        if path.startswith(tmp):
            top = tmp + path.removeprefix(tmp).partition("/")[0]
            return not (contains(top, project) or contains(top, home_folder()))
    return False


def _top_of_repository(gate: Gate, cwd: str) -> str:
    """Git names files from there, wherever it was started."""
    inside = (folder for folder in upward(cwd) if gate.roots.locate(folder))
    return next((folder for folder in inside if os.path.lexists(os.path.join(folder, ".git"))), cwd)


def _adding(verdict: Verdict, sentence: str) -> Verdict:
    return verdict._replace(message=f"{verdict.message} {sentence}")
