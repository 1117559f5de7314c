"""What the user has granted a project with `pathguard allow`. It lies in pathguard's own state, out of every
agent's reach, and so needs no trust."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pathguard.base.cures import Grantable, allow_command
from pathguard.base.display import printable, quoted
from pathguard.base.errors import PolicyError
from pathguard.base.locations import state_folder
from pathguard.base.settings_files import read_settings_file
from pathguard.base.state import digest
from pathguard.policy.discovery import find_root
from pathguard.policy.model import Policy, from_settings

FORMAT = 1
SOURCE = "pathguard allow"
PATH_KINDS = (Grantable.READ, Grantable.WRITE, Grantable.SOCKET, Grantable.DEVICE)
_KEYS = {
    Grantable.HOST: "hosts",
    Grantable.PORT: "host_ports",
    Grantable.SOCKET: "sockets",
    Grantable.DEVICE: "devices",
}


class Grant(NamedTuple):
    kind: Grantable
    value: str
    resolved: str = ""  # where a folder or file really was, since a link on the way may be the agent's

    @property
    def subject(self) -> tuple[Grantable, str]:
        """A later grant with the same subject replaces this one."""
        if self.resolved:
            return Grantable.READ, self.resolved
        return self.kind, self.value.partition("=")[0] if self.kind is Grantable.ENV else self.value

    @property
    def shown(self) -> str:
        """A variable's value may be a secret."""
        is_assignment = self.kind is Grantable.ENV and "=" in self.value
        return f"{self.subject[1]}=..." if is_assignment else self.value

    @property
    def doubt(self) -> str | None:
        if not self.resolved:
            return None
        if not os.path.exists(self.value):
            return "is missing"
        return None if os.path.realpath(self.value) == self.resolved else "now leads elsewhere"


def holder_of(project: str) -> str:
    """An agent that was started in a sub-folder gets the grants that the user makes there."""
    try:
        return find_root(project)
    except PolicyError:
        return project


def file_for(project: str) -> str:
    return f"{state_folder()}/grants/{digest(holder_of(project))}.json"


def read(file: str) -> list[Grant]:
    data = read_settings_file(file)
    if data is None:
        return []
    import json

    try:
        record = json.loads(data)
        if record["version"] != FORMAT:
            raise PolicyError("a newer pathguard wrote it")
        found = [Grant(Grantable(each["kind"]), each["value"], each["resolved"]) for each in record["grants"]]
        as_policy(found)
    except (ValueError, KeyError, TypeError) as error:
        cause = error if isinstance(error, PolicyError) else "it is damaged"
        raise PolicyError(f"{printable(file)}: {cause}. Remove it to drop this project's grants.") from None
    return found


def as_policy(grants: list[Grant]) -> Policy:
    lists: dict[str, list[str]] = {}
    assigned = {}
    for kind, value, _ in grants:
        if kind is Grantable.ENV and "=" in value:
            name, _, assigned[name] = value.partition("=")
        else:
            lists.setdefault(_KEYS.get(kind, kind.value), []).append(value)
    return from_settings({**lists, "set": assigned})


def in_effect(file: str, notices: list[str]) -> Policy:
    kept = []
    for grant in read(file):
        if doubt := grant.doubt:
            removal = allow_command(grant.kind, grant.value).replace("allow", "allow --remove", 1)
            notices.append(f"{quoted(grant.value)} {doubt}, so its grant is left out. {removal} drops it.")
        else:
            kept.append(grant)
    return as_policy(kept)


@contextmanager
def editing(project: str) -> Iterator[list[Grant]]:
    """The list is stored when the block ends without an error."""
    import json
    import tempfile

    file = file_for(project)
    folder = os.path.dirname(file)
    os.makedirs(state_folder(), mode=0o700, exist_ok=True)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield (grants := read(file))
        entries = [grant._asdict() | {"kind": grant.kind.value} for grant in grants]
        with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as new:
            json.dump({"version": FORMAT, "project": holder_of(project), "grants": entries}, new, indent=2)
            new.flush()
            os.fsync(new.fileno())
        os.replace(new.name, file)
    finally:
        os.close(lock)
