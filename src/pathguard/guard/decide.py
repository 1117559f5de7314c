"""Step two: the policy's answer for a canonical name, and the words for it. No I/O."""

import stat

from pathguard.base.cures import Grantable, allow_command
from pathguard.base.display import foreign, printable, quoted, shell_word
from pathguard.base.paths import contains
from pathguard.guard import granting
from pathguard.guard.refusal import Access, Denied, Reason
from pathguard.guard.resolve import Landing
from pathguard.policy.grants import SOURCE as GRANTS
from pathguard.policy.patterns import Origin
from pathguard.policy.rules import Match, Place, Rules, is_builtin

_SPECIAL_KINDS = {stat.S_IFIFO: "a FIFO", stat.S_IFSOCK: "a socket"}


def decide(rules: Rules, landing: Landing, access: Access, is_folder: bool) -> Place:
    """Return the place that `landing` may be accessed at, or raise `Denied`."""
    place = rules.place(landing.path, is_folder)
    # Aliases come first: a denied link's refusal must not tell where the link leads.
    for alias in landing.aliases:
        _check_patterns(rules.place(alias, is_folder), access, landing.given)
    if place.root is None or landing.lost_outside:
        raise outside(rules, landing, access, is_folder)
    check_place(place, access, landing.given)
    if stat.S_ISLNK(landing.mode) and access != "read":
        check_place(rules.place(landing.path, True), access, landing.given)  # it may stand for a folder
    if access == "delete" and (root := rules.root_within(landing.path)):
        cause = "it is a root" if root.path == landing.path else f"it holds the root {quoted(root.path)}"
        raise _refusal("protected", access, landing.given, f"{cause} ({printable(root.source)}).")
    return place


def check_place(place: Place, access: Access, given: str) -> None:
    if access != "read" and place.read_only_root and not place.denied:
        root = place.read_only_root
        if root.source == GRANTS:
            advice = f"run {allow_command(Grantable.WRITE, root.path)}"
        else:
            advice = (
                "remove that setting" if "read_only" in root.source else "list it under write instead of read"
            )
        cause = f"{quoted(root.path)} is read-only ({printable(root.source)})."
        raise _refusal("read-only", access, given, f"{cause} To allow it, the user can {advice}.")
    _check_patterns(place, access, given)


def check_entry(folder: Place, name: str, mode: int, access: Access, given: str) -> None:
    """Judge one entry of a tree that is being moved, copied or removed as `given`."""
    if access == "write" and stat.S_ISLNK(mode):
        check_new_link(folder.child(name, True), given)
    for is_folder in (False, True) if stat.S_ISLNK(mode) and access != "read" else (stat.S_ISDIR(mode),):
        check_place(folder.child(name, is_folder), access, given)


def check_new_link(as_folder: Place, given: str) -> None:
    """A link above a guarded name would let its target's contents appear under that name."""
    check_place(as_folder, "write", given)
    if match := as_folder.rule_below():
        cause = (
            f"a link at {_shown(as_folder, as_folder.path)} would stand above names that the rule "
            f"{foreign(str(match.pattern))} guards. Use a real folder there."
        )
        raise _refusal("protected", "write", given, cause, str(match.pattern))


def special_file(access: Access, given: str, mode: int) -> Denied:
    kind = _SPECIAL_KINDS.get(stat.S_IFMT(mode), "a device")
    return _refusal("special", access, given, f"it is {kind}, and only regular files are read or written.")


def hard_link(given: str) -> Denied:
    cause = (
        "it is a hard link, so a change in place would reach its other names, which may be outside. "
        "Writing the whole file replaces this name alone."
    )
    return _refusal("hard-link", "write", given, cause)


def about_commands_tmp(reason: Reason | None, path: str) -> str:
    """To add to a refusal for an agent that also runs commands, and so may have just written that path."""
    if reason != "outside" or not contains("/tmp", path):
        return ""
    return (
        " A command's /tmp is the sandbox's own: the tools read only the files that commands have left there."
    )


def _check_patterns(place: Place, access: Access, given: str) -> None:
    if place.denied:
        raise _by_rule("denied", "deny", place, place.denied, access, given)
    if place.protected and access != "read":
        raise _by_rule("protected", "protect", place, place.protected, access, given)


def _by_rule(reason: Reason, key: str, place: Place, match: Match, access: Access, given: str) -> Denied:
    subject = _shown(place, match.path)
    if match.pattern.origin is Origin.OWN_FILES:
        advice = "No policy opens them."
    elif not match.scope.liftable:
        advice = "To allow it, the user can change that file."
    else:
        advice = (
            f"To allow it, the user can pass --{key} {shell_word(match.exception)}, "
            f"or add that line to files.{key} in pathguard.toml and run `pathguard trust`."
        )
    if reason == "protected" and is_builtin(match.pattern):
        advice = (
            f"What is kept there can run outside the sandbox, so a change is best left to the user. {advice}"
        )
    subject = "it" if subject == quoted(given) else subject
    cause = f"{subject} is {reason} by the rule {foreign(str(match.pattern))}. {advice}"
    return _refusal(reason, access, given, cause, str(match.pattern))


def outside(rules: Rules, landing: Landing, access: Access, is_folder: bool) -> Denied:
    """Built only from the path and from links inside the roots, so it tells nothing of the outside."""
    seems_inside = rules.place(landing.apparent, is_folder).root is not None
    is_plain = seems_inside or landing.apparent == landing.given
    where = "it is" if is_plain else f"it leads to {quoted(landing.apparent)},"
    advice = (
        granting.any_grant(access)
        if seems_inside
        else granting.narrowest(rules.project, landing.apparent, access, is_folder)
    )
    cause = f"{where} outside the project {quoted(rules.project)}. {advice}"
    return _refusal("outside", access, landing.given, cause)


def _shown(place: Place, path: str) -> str:
    project = place.rules.project
    return quoted(path[len(project) :].lstrip("/") or "." if contains(project, path) else path)


def _refusal(reason: Reason, access: Access, given: str, cause: str, rule: str | None = None) -> Denied:
    return Denied(f"Refused to {access} {quoted(given)}: {cause}", reason, rule, given)
