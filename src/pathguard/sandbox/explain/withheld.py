"""Failures that name no refused path, and yet come from something that is hidden on purpose."""

import os
import re
import stat
from collections.abc import Iterator

from pathguard.base.cures import SSH_AGENT, Grantable, cure
from pathguard.base.display import printable, quoted, shell_word
from pathguard.base.settings_files import read_or_empty
from pathguard.git import layout
from pathguard.git.index import work_tree_of
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Verdict
from pathguard.sandbox.protocol import CoverType
from pathguard.sandbox.view import envfiles
from pathguard.sandbox.view.environment import BASE_VARIABLES, PROXY_VARIABLES
from pathguard.sandbox.view.granted import may_be_a_way_out
from pathguard.sandbox.view.plan import Plan
from pathguard.sandbox.view.survey import Listings

_MOST = 3
_NO_REPOSITORY = (
    r"(?i)not a git repository|alternate object path|object directory .* does not exist|bad object HEAD"
    r"|unable to open object pack directory"
)
_NO_SIGNATURE = (
    r"gpg failed to sign|Couldn't load public key|failed to write commit object|unable to sign the tag"
)
_SOCKET = r"(?i)(?=.*(?:connect|dial|socket))[^\n]*?(/[\w./@+-]*(?:\.sock(?:et)?|\.s\.PGSQL\.\d+))\b"
_DEVICE = r"(/dev/(?:nvidia|dri|kvm|kfd|accel|fuse|snd|video|tty[A-Z]|net/tun|bus/usb)[\w/-]*)"
_UNSET = (
    r"KeyError: '(\w+)'|\b(\w+): (?:unbound variable|parameter (?:null or )?not set)"
    r"|(?i:variable|env var|missing|required)\W{1,4}([A-Z][A-Z0-9_]+)\b"
    r"|\b([A-Z][A-Z0-9_]+)\W{0,2}(?i: env\w* var\w*)?(?i: is| was)?"
    r"(?i: not set| not defined| unset| required| missing| must be)"
)


def denials(gate: Gate, plan: Plan, listings: Listings, output: bytes, *, has_failed: bool) -> list[Verdict]:
    text = os.fsdecode(output)
    lines = [line for line in text.splitlines() if len(line) < 1000]
    found = [
        *_repository(gate, plan, text),
        *_keys(plan, text),
        *_specials_in_roots(plan, listings, text, has_failed),
    ]
    if has_failed:
        found += [
            *_specials_outside(gate, plan, lines),
            *_privileges(text),
            *_variables(plan, "\n".join(lines)),
        ]
    return found


def _outside(path: str, message: str) -> Verdict:
    return Verdict(False, "outside", path, None, message)


def _repository(gate: Gate, plan: Plan, text: str) -> Iterator[Verdict]:
    if not re.search(_NO_REPOSITORY, text) or (top := work_tree_of(gate.project)) is None:
        return
    if not plan.holds(top):
        # With its `.git` alone, git would take every file that it cannot see for removed.
        yield _outside(
            top,
            f"The project is a sub-folder of the repository {quoted(top)}, which commands cannot see. For "
            f"git to work, the user can start there, or pass --root {shell_word(top)}.",
        )
        return
    common = os.path.realpath(layout.common_folder_of(layout.git_folder_of(top)))
    if not plan.holds(common) and os.path.isdir(f"{common}/objects"):
        cause = f"Git keeps this repository in {quoted(common)}, outside the project"
        yield _outside(common, f"{cause}. To allow it, {cure(Grantable.WRITE, common)}")
    for line in os.fsdecode(read_or_empty(f"{common}/objects/info/alternates")).splitlines()[:_MOST]:
        store = os.path.realpath(os.path.join(f"{common}/objects", line))
        if store.endswith("/objects") and not plan.holds(store):
            cause = f"This repository borrows git's objects from {quoted(store)}, outside the project"
            yield _outside(store, f"{cause}. To allow it, {cure(Grantable.READ, store)}")


def _keys(plan: Plan, text: str) -> Iterator[Verdict]:
    agent = "" if plan.granted.ssh_agent else cure(Grantable.SOCKET, SSH_AGENT)
    if re.search(_NO_SIGNATURE, text):
        advice = f" To sign with a key in ssh's agent, {agent}" * bool(agent)
        yield _outside("", f"Commands have no signing key. Git's --no-gpg-sign does without one.{advice}")
    if agent and re.search(r"Permission denied \(publickey|connection to your authentication agent", text):
        yield _outside(
            "", f"Commands have none of the user's ssh keys. For ssh to use them through its agent, {agent}"
        )


def _privileges(text: str) -> Iterator[Verdict]:
    if re.search(r"(?m)^sudo: ", text):
        advice = "Install into the project or the home folder, or leave that to the user."
        yield _outside("", f"Commands cannot use sudo, and the system's folders are read-only. {advice}")


def _specials_in_roots(plan: Plan, listings: Listings, text: str, has_failed: bool) -> Iterator[Verdict]:
    """Python and others name no path when `connect` fails, so a closed socket is suspected even unnamed."""
    if not re.search(r"(?i)permission denied|EACCES", text):
        return
    masked = {path for path, kind in plan.covers if kind is CoverType.UNREADABLE}.difference(plan.secrets)
    is_unnamed = has_failed and re.search(r"(?im)(\]|connect\w*:) permission denied$", text)
    specials = [path for path, mode in listings.found().items() if stat.S_ISFIFO(mode)]
    for path in [path for path in specials if is_unnamed or os.path.basename(path) in text][:_MOST]:
        try:
            mode = os.lstat(path).st_mode
        except OSError:
            continue
        if stat.S_ISSOCK(mode) and path in masked:
            yield _special(Grantable.SOCKET, path, "is a socket of the host's, so it is closed. To allow it")
        elif (stat.S_ISCHR(mode) or stat.S_ISBLK(mode)) and path not in plan.granted.devices:
            yield _special(Grantable.DEVICE, path, "is a device, so it is closed. To allow it")


def _specials_outside(gate: Gate, plan: Plan, lines: list[str]) -> Iterator[Verdict]:
    failing = [
        line
        for line in lines
        if re.search(r"(?i)no such file|ENOENT|/dev/.*permission denied|can.?not (connect|open|access)", line)
    ]
    for kind, pattern in ((Grantable.SOCKET, _SOCKET), (Grantable.DEVICE, _DEVICE)):
        search = re.match if kind is Grantable.SOCKET else re.search
        paths = dict.fromkeys(
            os.path.normpath("/" + match[1].lstrip("/"))
            for line in failing
            if (match := search(pattern, line))
        )
        for path in list(paths)[:_MOST]:
            if not gate.roots.locate(path) and path not in (*plan.granted.spellings, *plan.granted.sockets):
                yield _special(kind, path, f"is out of a command's reach. If that {kind.value} is the host's")


def _special(kind: Grantable, path: str, cause: str) -> Verdict:
    warning = " That would be a way out of the sandbox." * (
        kind is Grantable.SOCKET and may_be_a_way_out(path)
    )
    return Verdict(False, "special", path, None, f"{quoted(path)} {cause}, {cure(kind, path)}{warning}")


def _variables(plan: Plan, text: str) -> Iterator[Verdict]:
    passed = {*BASE_VARIABLES, *plan.given, *plan.surroundings.home.variables, "TMPDIR", "PWD"}
    names = dict.fromkeys("".join(groups) for groups in re.findall(_UNSET, text))
    withheld = [
        name
        for name in names
        if name in os.environ and name not in passed and name.lower() not in PROXY_VARIABLES
    ]
    for name in withheld[:_MOST]:
        cause = f"The variable {printable(name)} is not passed to commands"
        yield Verdict(False, "denied", "", None, f"{cause}. To allow it, {cure(Grantable.ENV, name)}")
    for file in plan.env_files if names else ():
        grantable = envfiles.grantable_keys_in(file.path) if file.remarks else set()
        missing = grantable - envfiles.keys_of(file.content)
        for name in [name for name in names if name in missing][:_MOST]:
            cause = f"The key {name} of {quoted(os.path.basename(file.path))} is not given to commands"
            yield Verdict(False, "denied", "", None, f"{cause}. To allow it, {cure(Grantable.DOTENV, name)}")
