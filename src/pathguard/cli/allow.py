"""`pathguard allow`"""

import os
import sys
from argparse import Namespace

from pathguard.base.cures import Grantable, cure_in
from pathguard.base.display import printable, quoted, shell_word
from pathguard.base.errors import PolicyError
from pathguard.base.locations import home_folder
from pathguard.base.paths import contains
from pathguard.cli.output import paint, print_table
from pathguard.cli.project import root_of
from pathguard.cli.stderr import notify
from pathguard.guard.api import guard_for
from pathguard.guard.granting import is_obeyed
from pathguard.journal.api import Journal
from pathguard.policy import grants, values
from pathguard.policy.grants import Grant
from pathguard.policy.hosts import PRESETS
from pathguard.policy.layers import Layer, Layers, canonical_project, gather
from pathguard.policy.pointers import OwnFiles
from pathguard.sandbox.view.environment import NEVER_PASSED, PROXY_VARIABLES
from pathguard.sandbox.view.granted import danger_of, locate

_RECENT_REFUSALS = 200
_MOST_OFFERS = 9
_AT_ONCE = "Running commands have that too."
_WHEN = dict.fromkeys((Grantable.HOST, Grantable.PORT, Grantable.PUBLISH), _AT_ONCE) | dict.fromkeys(
    (Grantable.READ, Grantable.WRITE),
    "The next command has that. An agent or server that is running needs a restart.",
)


def run(options: Namespace) -> int:
    if os.environ.get("PATHGUARD_SANDBOX"):
        raise PolicyError("only the user can grant something, in a terminal outside the sandbox")
    project = grants.holder_of(canonical_project(root_of(options)))
    if options.kind is None and not options.remove:
        return _offer(project)
    if not options.values:
        raise PolicyError("name a kind and a value, as in: pathguard allow host example.com")
    kind = Grantable(options.kind)
    (_remove if options.remove else _add)(project, [_as_grant(kind, value) for value in options.values])
    return 0


def _as_grant(kind: Grantable, value: str) -> Grant:
    if kind in grants.PATH_KINDS and value.strip() and not (kind is Grantable.SOCKET and value[0] == "$"):
        here = os.environ.get("PWD", "")
        here = here if os.path.realpath(here or "/") == os.getcwd() else os.getcwd()
        value = os.path.join(here, os.path.expanduser(value))
        value = os.path.realpath(value) if ".." in value.split("/") else os.path.normpath(value)
    elif kind is Grantable.HOST:
        policy = grants.as_policy([Grant(kind, value)])
        value = policy.hosts[0].strip()  # without the password of a pasted URL
    elif kind in (Grantable.PORT, Grantable.PUBLISH):
        value = str(values.ports(value)[0])
    is_root = kind in (Grantable.READ, Grantable.WRITE) and value.strip()
    return Grant(kind, value, os.path.realpath(value) if is_root else "")


def _add(project: str, new: list[Grant]) -> None:
    for grant in new:
        _require_a_folder_or_file(grant)
    with grants.editing(project) as held:
        layers = gather(project, Layer(grants.SOURCE, grants.as_policy(new)))  # what cannot work fails here
        warnings = [_objections(layers, grant) for grant in new]
        subjects = {grant.subject for grant in new}
        held[:] = [grant for grant in held if grant.subject not in subjects] + list(dict.fromkeys(new))
    for grant, warning in zip(new, warnings, strict=True):
        leads = f" -> {printable(grant.resolved)}" * (grant.resolved not in ("", grant.value))
        print(paint("Allowed", "green"), printable(f"{grant.kind.value} {grant.shown}{leads} for {project}."))
        if warning:
            notify(f"WARNING: {warning}")
    print(_WHEN.get(new[0].kind, "The next command has that."))


def _require_a_folder_or_file(grant: Grant) -> None:
    kind, value, resolved = grant
    if not resolved or os.path.isdir(resolved) or os.path.isfile(resolved):
        return
    if os.path.exists(resolved):
        raise PolicyError(
            f"{quoted(value)} is not a folder or a regular file. "
            "`pathguard allow socket` and `pathguard allow device` take those"
        )
    making = f". Make the folder first, with `mkdir -p {shell_word(resolved)}`, or the file if it is one"
    raise PolicyError(f"{quoted(value)} does not exist{making * (kind is Grantable.WRITE)}")


def _objections(layers: Layers, grant: Grant) -> str | None:
    """Raises for a grant that would stop every command, or do nothing. Returns a warning."""
    kind, value, resolved = grant
    if kind in (Grantable.SOCKET, Grantable.DEVICE):
        writable = [root.path for root in layers.roots if root.writable]
        return danger_of(locate(value, layers.project, writable, is_socket=kind is Grantable.SOCKET)[1])
    if both := set(layers.listed("host_ports")).intersection(layers.listed("publish")):
        raise PolicyError(f"port {min(both)} cannot be both published and a host port")
    if kind is Grantable.ENV and (value in NEVER_PASSED or value.lower() in PROXY_VARIABLES):
        raise PolicyError(f"{value} is never passed, since commands have their own")
    if kind is Grantable.ENV and "=" not in value and "*" not in value and value not in os.environ:
        return f"{printable(value)} is not set here. To give it a value, add =VALUE"
    if kind is Grantable.HOST and (preset := f"@{value.lower()}") in PRESETS:
        return f"that is one host, named {quoted(value)}. Did you mean `pathguard allow host {preset}`?"
    if not resolved:
        return None
    if any(
        contains(folder, resolved) or contains(resolved, folder)
        for folder in ("/proc", "/sys", "/dev", "/run/pathguard")
    ):
        raise PolicyError(f"{quoted(resolved)} is among the system's own folders, so it cannot be granted")
    if any(contains(own, resolved) for own in OwnFiles().paths):
        raise PolicyError("no policy opens pathguard's own files")
    if contains(layers.project, resolved):
        raise PolicyError(
            f"{quoted(resolved)} is in the project already. `pathguard check` tells what refuses it"
        )
    if contains(resolved, home_folder()):
        return f"{quoted(resolved)} holds your whole home folder"
    if kind is Grantable.WRITE and (is_obeyed(value) or is_obeyed(resolved)):
        return f"what is written to {quoted(resolved)} may later run outside the sandbox"
    return None


def _remove(project: str, unwanted: list[Grant]) -> None:
    def matches(held: Grant, grant: Grant) -> bool:
        return held.subject == grant.subject or held[:2] == grant[:2]

    with grants.editing(project) as held:
        for grant in unwanted:
            if not any(matches(each, grant) for each in held):
                what = f"{grant.kind.value} {quoted(grant.shown)}"
                raise PolicyError(
                    f"{quoted(project)} has no grant of {what}. `pathguard allow` lists those it has"
                )
        held[:] = [each for each in held if not any(matches(each, grant) for grant in unwanted)]
    for grant in unwanted:
        print(f"Took back {grant.kind.value} {printable(grant.shown)}.")


def _offer(project: str) -> int:
    held = grants.read(grants.file_for(project))
    print(paint(f"Allowed for {printable(project)}", "bold"))
    print_table([[grant.kind.value, printable(grant.shown)] for grant in held] or [["nothing"]])
    offers = [offer for offer in _recent_cures(project) if _is_worth_offering(*offer, held)][:_MOST_OFFERS]
    print(paint("\nRefused lately", "bold"))
    rows = [
        [str(at), f"pathguard allow {kind.value} {shell_word(value)}{_caveat(kind, value)}"]
        for at, (kind, value) in enumerate(offers, 1)
    ]
    print_table(rows or [["nothing that a grant would cure"]])
    if not (offers and sys.stdin.isatty() and sys.stdout.isatty()):
        return 0
    try:
        words = (
            input("\nThe agent chose these, so read each. Numbers to allow, or Enter for none: ")
            .replace(",", " ")
            .split()
        )
    except EOFError:
        return 0
    if wrong := [word for word in words if word not in (row[0] for row in rows)]:
        raise PolicyError(f"{quoted(wrong[0])} is not one of those numbers, so nothing was allowed")
    if words:
        _add(project, [_as_grant(*offers[int(word) - 1]) for word in words])
    return 0


def _is_worth_offering(kind: Grantable, value: str, held: list[Grant]) -> bool:
    """A refusal must not tell the agent what exists outside. Here only the user reads."""
    if kind is Grantable.READ:  # which would take the place of a grant to write
        is_held = any(grant.resolved and grant.value == value for grant in held)
        return os.path.exists(value) and not is_held
    if kind is Grantable.WRITE and is_obeyed(value) and not os.path.isdir(f"{value}/objects"):
        return False  # but a linked worktree needs its repository
    return (kind, value) not in [grant[:2] for grant in held]


def _caveat(kind: Grantable, value: str) -> str:
    is_missing = kind is Grantable.WRITE and not os.path.exists(value)
    return "   # it does not exist: make it first" * is_missing


def _recent_cures(project: str) -> list[tuple[Grantable, str]]:
    with guard_for(gather(project)) as guard, Journal(guard) as journal:
        entries = journal.log(refusals=True, limit=_RECENT_REFUSALS)
    return list(dict.fromkeys(filter(None, (cure_in(entry.summary) for entry in reversed(entries)))))
