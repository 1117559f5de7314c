"""The words for what a command was not allowed to do."""

import stat

from pathguard.base.display import describe, foreign, printable, quoted
from pathguard.base.paths import contains
from pathguard.guard import decide
from pathguard.guard.refusal import Access, Caution, Denied, SetAside, Verdict
from pathguard.guard.resolve import Landing
from pathguard.policy import commands
from pathguard.policy.commands import Change, Kind
from pathguard.policy.layers import Layers
from pathguard.policy.patterns import Origin
from pathguard.policy.rules import Place, Rules

CANNOT_BE_LISTED = "it cannot be listed, so what it holds cannot be judged."
LOCKED_WITHOUT_A_BROKER = (
    "git's settings and hooks can run programs on the host, and without the broker they are locked. The user "
    "can run that git command outside the sandbox."
)
MISSED_BY_GIT = (
    "Until then git shows it as deleted. So `git commit -a` would delete it, and pre-commit would fail to "
    "bring unstaged edits back."
)
UNREADABLE_CALLER = Verdict(
    False,
    "special",
    "",
    None,
    "Refused a call by a process whose memory is hidden, as it is if its program may be run and not read. So "
    "the call could not be checked. The user can make the program readable, or pass --no-broker.",
)
_OUTSIDE_THE_SANDBOX = "The user can do that outside the sandbox."
_PUT_BACK = "the user can find its number in `pathguard log` and give that to `pathguard undo`"


def _name(place: Place) -> str:
    project = place.rules.project
    return place.path[len(project) :].lstrip("/") or "." if contains(project, place.path) else place.path


def _rule(place: Place) -> str | None:
    match = place.protected or place.denied
    return str(match.pattern) if match else None


def _reached_from(place: Place) -> str:
    """Nothing in such a name shows why it is protected."""
    match = place.protected
    return f" ({foreign(match.pattern.source)})" if match and match.pattern.origin is Origin.POINTED else ""


def by_table(change: Change, kind: Kind, place: Place, cause: str | None = None) -> Verdict:
    access: Access = "delete" if change is Change.REMOVE else "write"
    cause = cause or _cause(change, kind, place)
    try:
        if cause is None and change is Change.SYMLINK:
            decide.check_new_link(place, _name(place))
        elif cause is None:
            decide.check_place(place, access, _name(place))
    except Denied as refusal:
        return Verdict(False, refusal.reason, place.path, refusal.rule, str(refusal))
    cause = cause or "only a regular file may have this name."
    message = f"Refused to {access} {quoted(_name(place))}: {cause}"
    return Verdict(False, "protected", place.path, _rule(place), message)


def _cause(change: Change, kind: Kind, place: Place) -> str | None:
    """None where the guard's own words for the rule will do."""
    if change is Change.REMOVE and (root := place.rules.root_within(place.path)):
        return "it is a root." if root.path == place.path else f"it holds the root {quoted(root.path)}."
    if kind is Kind.ENV_FILE:
        return "an env file is checked by its content, so it cannot be a link. Copy the file instead."
    if not place.git_folder or kind in (Kind.DENIED, Kind.READ_ONLY, Kind.PROTECTED):
        return None
    if kind is Kind.GIT_HOOK:
        return f"git runs its hooks on the host. {_OUTSIDE_THE_SANDBOX}"
    if change is Change.REMOVE and commands.is_unseen_worktree(place):
        return f"it belongs to a worktree that commands cannot see. {_OUTSIDE_THE_SANDBOX}"
    if change in (Change.SYMLINK, Change.MKNOD):
        return "git follows the links in its folder when it writes, so only plain files may lie there."
    if kind is Kind.GIT_LOCK:
        return f"no command made this lock, so the user's git may be using it. {_OUTSIDE_THE_SANDBOX}"
    if commands.is_skeleton_of_a_root(place, kind):
        return f"the project's own repository depends on it. {_OUTSIDE_THE_SANDBOX}"
    return f"it is not one of the names in git's folder that are known to be harmless. {_OUTSIDE_THE_SANDBOX}"


def outside(change: Change, rules: Rules, landing: Landing) -> Verdict:
    access: Access = "delete" if change is Change.REMOVE else "write"
    is_folder = change is Change.METADATA and stat.S_ISDIR(landing.mode)
    return Verdict(
        False, "outside", landing.path, None, str(decide.outside(rules, landing, access, is_folder))
    )


def without_mounts(outside: Verdict) -> Verdict:
    if not any(contains(folder, outside.path) for folder in ("/tmp", "/var/tmp", "/dev/shm")):
        return outside
    cause, allowing, how = outside.message.rpartition(" To allow it")
    hint = " For temporary files, use $TMPDIR."
    return outside._replace(message=f"{cause}{hint}{allowing}{how}" if allowing else how + hint)


def set_aside(place: Place, kept: str, refusal: str | None, is_gits: bool) -> Verdict:
    name = quoted(_name(place))
    if is_gits and not commands.is_regenerated(place):
        message = (
            f"WARNING: {name} is protected, so git could not update it. The old file stays, and `git status` "
            f"shows it as modified, so do not commit it by mistake. Git's version was set aside as "
            f"{quoted(kept)}. To take it, {_PUT_BACK}, with --force, which keeps the old file too. "
            "If git stops at the file on its way back, `git add` it first."
        )
    else:
        start = f"{refusal} What" if refusal else f"{name} is protected{_reached_from(place)}, so what"
        message = (
            f"{start} the command wrote there was set aside as {quoted(kept)}. To put it back, {_PUT_BACK}."
        )
    return SetAside(False, "protected", place.path, _rule(place), message)


def missed_by_git(set_aside: Verdict) -> Verdict:
    return set_aside._replace(message=f"{set_aside.message} {MISSED_BY_GIT}")


def not_kept(place: Place, refusal: str | None, error: OSError) -> Verdict:
    refusal = refusal or f"{quoted(_name(place))} is protected."
    message = f"{refusal} What the command wrote could not be kept either: {describe(error)}."
    return Verdict(False, "protected", place.path, _rule(place), message)


def kept_from_git(place: Place) -> Verdict:
    message = (
        f"WARNING: {quoted(_name(place))} is protected, so it could not be removed. It stays as it was, so "
        "do not commit it by mistake. If it should go, the user can remove it outside the sandbox."
    )
    return Caution(False, "protected", place.path, _rule(place), message)


def folder_not_moved(old: Place, new: Place) -> Verdict:
    message = (
        f"Refused to rename {quoted(_name(old))} to {quoted(_name(new))} in one step, since that would give "
        "files guarded names. `mv` copies it instead, and each file is then judged."
    )
    return Verdict(False, "protected", new.path, _rule(new), message)


def holding(folder: Place, entry: Place, refusal: Verdict) -> Verdict:
    """Lifting the rule would be a poor cure for a folder that only needs moving."""
    message = (
        f"Refused to move {quoted(_name(folder))}: it holds {quoted(_name(entry))}, which is "
        f"{refusal.reason}. {_OUTSIDE_THE_SANDBOX}"
    )
    return refusal._replace(message=message)


def unshared(place: Place) -> Verdict:
    message = (
        f"WARNING: {quoted(_name(place))} was a hard link to a file that commands may not change. It is now "
        "a copy, and only the copy has been changed."
    )
    return Caution(False, "hard-link", place.path, None, message)


def too_many_set_aside(most: int) -> Verdict:
    return Verdict(False, "limit", "", None, f"Only {most:,} things are set aside for one command.")


def journal_failed(path: str, error: OSError) -> Verdict:
    message = (
        f"Refused to change {quoted(path)}, since the journal could not keep its earlier state: "
        f"{describe(error)}. The user can free space with `pathguard clean`, or pass --no-journal."
    )
    return Verdict(False, "limit", path, None, message)


def journal_incomplete(error: OSError) -> Verdict:
    message = (
        f"WARNING: the journal could not note how the command left its files ({describe(error)}). Their "
        "earlier state is kept, but `pathguard rewind` will need --force."
    )
    return Caution(False, "limit", "", None, message)


def not_journaled(place: Place, size: int) -> Verdict:
    message = (
        f"WARNING: the command changes {quoted(_name(place))} ({size:,} bytes), which is unreadable or too "
        "large for the journal to copy. `pathguard rewind` cannot bring it back."
    )
    return Caution(False, "limit", place.path, None, message)


def past_limit(key: str, layers: Layers) -> Verdict:
    rule = f"process.{key} = {layers.limit(key):,}"
    message = f"The command was ended: it went past the limit {rule}. The user can raise it in the policy."
    return Verdict(False, "limit", "", rule, message)


def exposed(place: Place) -> Verdict:
    message = (
        f"WARNING: {quoted(_name(place))} is denied and appeared while the command ran. The Landlock backend "
        "cannot hide it, so the command could read it. Later commands cannot."
    )
    return Caution(False, "denied", place.path, _rule(place), message)


def port_taken(port: int, *, is_host_port: bool) -> Verdict:
    holder = "the policy names it as a host port" if is_host_port else "a program on the host listens there"
    message = (
        f"Refused to listen on port {port}: {holder}. Under Landlock, commands share the host's port "
        "numbers. Use another port."
    )
    return Verdict(False, "network", f"localhost:{port}", None, message)


def listeners_unknown(error: OSError) -> Verdict:
    message = (
        f"Refused to use localhost, since the kernel does not say who listens there ({describe(error)}). "
        "The user can load its tcp_diag module."
    )
    return Verdict(False, "network", "localhost", None, message)


def unattributed(place: Place, what_happened: str) -> Verdict:
    message = (
        f"WARNING: {quoted(_name(place))} is protected, and {printable(what_happened)} while the command "
        "ran. Without the broker, pathguard cannot tell who did that. If it was not the user, read it."
    )
    return Caution(False, "protected", place.path, _rule(place), message)
