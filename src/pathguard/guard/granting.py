"""The narrowest grant that would open a path outside the roots. By its name alone, so with no I/O."""

import os

from pathguard.base.cures import SSH_AGENT, Grantable, cure
from pathguard.base.paths import contains
from pathguard.guard.refusal import Access
from pathguard.policy import defaults

_OWN_FOLDERS = ("/.local/state/pathguard/", "/.config/pathguard/")
_LEFT_TO_THE_USER = "What is kept there can run outside the sandbox, so a change is best left to the user."


def narrowest(project: str, path: str, access: Access, is_folder: bool) -> str:
    kind = _kind_for(access)
    names = set(path.split("/"))
    if ".ssh" in names:
        return f"The keys stay closed. To use them through ssh's agent, {cure(Grantable.SOCKET, SSH_AGENT)}"
    if ".gnupg" in names:
        return "The keys stay closed, so what needs them is for the user to run outside the sandbox."
    if any(own in path + "/" for own in _OWN_FOLDERS):
        return "No policy opens pathguard's own files."
    if kind is Grantable.WRITE and _lies_where_obeyed(path if is_folder else os.path.dirname(path), path):
        return _LEFT_TO_THE_USER
    if names & defaults.CREDENTIAL_NAMES:
        warning = "It usually holds credentials, which the agent would see"
        return f"{warning}." if is_folder else f"{warning}. To allow that, {cure(kind, path)}"
    home = os.path.expanduser("~")
    wide = [home, project, "/tmp", "/etc", "/usr", *(f"{home}/{name}" for name in defaults.SHARED_IN_HOME)]
    # Making, removing and saving by a rename need the folder.
    choices = {
        "read": [path],
        "write": [path] if is_folder else [os.path.dirname(path), path],
        "delete": [os.path.dirname(path)],
    }
    for choice in choices[access]:
        if kind is Grantable.WRITE and is_obeyed(choice):
            continue
        if not any(contains(choice, folder) for folder in wide):
            once = " once it exists" * (choice == path and kind is Grantable.WRITE and not is_folder)
            return f"To allow it{once}, {cure(kind, choice)}"
    return any_grant(access)


def is_obeyed(path: str) -> bool:
    """Whether a grant to write `path` would reach something that the host runs or obeys unasked.

    No list could name every program's settings, so each place where they are usually kept counts as a whole.
    """
    return _lies_where_obeyed(path, path) or any(contains(path, place) for place in _obeyed_places())


def _lies_where_obeyed(root: str, path: str) -> bool:
    """The built-in rules would protect the names below a granted `root`, but not those that lead to it."""
    return (
        path.startswith(os.path.expanduser("~/."))
        or any(contains(place, path) for place in _obeyed_places())
        or not {line.strip("/") for line in defaults.PROTECT}.isdisjoint(root.split("/"))
    )


def _obeyed_places() -> list[str]:
    home = os.path.expanduser("~")
    named = (each for name in defaults.OBEYED_BY_VARIABLE for each in os.environ.get(name, "").split(":"))
    return [
        *defaults.OBEYED_IN_SYSTEM,
        *(os.path.join(home, name) for name in defaults.OBEYED_IN_HOME),
        *(os.path.normpath(path) for path in named if os.path.isabs(path)),
    ]


def _kind_for(access: Access) -> Grantable:
    return Grantable.READ if access == "read" else Grantable.WRITE


def any_grant(access: Access) -> str:
    kind = _kind_for(access)
    return (
        f"To allow it, the user can give one file or folder to `pathguard allow {kind.value}`, "
        f"or pass --allow-{kind.value} DIR."
    )
