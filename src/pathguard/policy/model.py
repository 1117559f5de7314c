"""`Policy`: one layer of settings, checked and immutable."""

import os
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import NoReturn

from pathguard.base.errors import PolicyError
from pathguard.policy import values

Folders = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Strings = str | Iterable[str]

# Each table of the policy file, its keys, and their parsers.
TABLES: dict[str, dict[str, Callable[[object], object]]] = {
    "files": {
        "read": values.strings,
        "write": values.strings,
        "deny": values.patterns,
        "protect": values.patterns,
        "read_only": values.flag,
    },
    "process": {
        "env": values.variable_names,
        "timeout": values.duration,
        "memory": values.size,
        "processes": values.count,
        "file_size": values.size,
        "broker": values.flag,
        "set": values.assignments,
        "dotenv": values.variable_names,
        "sockets": values.strings,
        "devices": values.strings,
        "toolchains": values.full_paths,
        "caches": values.full_paths,
        "host_caches": values.flag,
        "ssh_agent": values.flag,
    },
    "network": {"hosts": values.hosts, "host_ports": values.ports, "publish": values.ports},
    "secrets": {"secrets": values.secret_rules},  # the whole table is the value
}
TABLE_OF = {key: table for table, keys in TABLES.items() for key in keys}
_ON_BY_DEFAULT = ("broker", "host_caches")


def dotted(key: str) -> str:
    """A key with its table."""
    return key if key in TABLES else f"{TABLE_OF[key]}.{key}"


class Policy:
    """Settings to add to the built-in rules and the policy files. The keywords are the file's keys."""

    __slots__ = tuple(TABLE_OF)
    read: tuple[str, ...]
    write: tuple[str, ...]
    deny: tuple[str, ...]
    protect: tuple[str, ...]
    read_only: bool
    env: tuple[str, ...]
    timeout: float | None  # seconds
    memory: int | None  # bytes
    processes: int | None
    file_size: int | None
    broker: bool
    set: tuple[tuple[str, str], ...]  # names and values
    dotenv: tuple[str, ...]
    sockets: tuple[str, ...]
    devices: tuple[str, ...]
    toolchains: tuple[str, ...]
    caches: tuple[str, ...]
    host_caches: bool
    hosts: tuple[str, ...]
    host_ports: tuple[int, ...]
    publish: tuple[int, ...]
    ssh_agent: bool
    secrets: tuple[values.SecretRule, ...]

    def __init__(
        self,
        *,
        read: Folders = (),
        write: Folders = (),
        deny: Strings = (),
        protect: Strings = (),
        read_only: bool = False,
        env: Strings = (),
        timeout: str | float | None = None,
        memory: str | int | None = None,
        processes: int | None = None,
        file_size: str | int | None = None,
        hosts: Strings = (),
        host_ports: int | Iterable[int] = (),
        broker: bool = True,
        set: Mapping[str, str] = MappingProxyType({}),
        dotenv: Strings = (),
        sockets: Folders = (),
        devices: Folders = (),
        toolchains: Folders = (),
        caches: Folders = (),
        host_caches: bool = True,
        publish: int | Iterable[int] = (),
        ssh_agent: bool = False,
        secrets: Mapping[str, Strings] = MappingProxyType({}),
    ) -> None:
        given = locals()
        for key, table in TABLE_OF.items():
            try:
                object.__setattr__(self, key, TABLES[table][key](given[key]))
            except ValueError as error:
                raise PolicyError(f"{dotted(key)}: {error}") from None

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Policy is immutable")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("a Policy is immutable")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and settings(self) == settings(other)

    def __hash__(self) -> int:
        return hash(tuple(settings(self).items()))

    def __repr__(self) -> str:
        return f"Policy({', '.join(f'{key}={value!r}' for key, value in settings(self).items())})"

    def __reduce__(self) -> tuple[object, ...]:
        return from_settings, (settings(self),)


def settings(policy: Policy) -> dict[str, object]:
    """The keys that `policy` sets."""
    found = {key: getattr(policy, key) for key in TABLE_OF}
    return {key: value for key, value in found.items() if bool(value) != (key in _ON_BY_DEFAULT)}


def from_settings(given: dict[str, object]) -> Policy:
    return Policy(**given)  # type: ignore[arg-type]  # the constructor checks each value
