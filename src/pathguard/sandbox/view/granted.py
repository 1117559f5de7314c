"""The host's sockets and devices that the policy grants, and the user's other names for the roots."""

import os
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pathguard.base.cures import SSH_AGENT
from pathguard.base.display import printable, quoted
from pathguard.base.links import trail
from pathguard.base.paths import contains
from pathguard.policy.layers import Layers
from pathguard.sandbox.errors import SandboxError

SSH_AGENT_INSIDE = "/run/ssh-agent"
# Whoever talks to one of these can run programs on the host, type into them, or export keys.
_WAYS_OUT = (
    "docker", "podman", "containerd", "crio", "lxd", "incus", "libvirt", "snapd", "systemd", "dbus", "/bus",
    "x11-unix", "wayland", "tmux", "screen", "nvim", "emacs", "vscode", "sway", "gpg-agent",
)  # fmt: skip
_RAW_DEVICES = ("/dev/mem", "/dev/port", "/dev/uinput", "/dev/input", "/dev/tty", "/dev/pts", "/dev/console")
# The variables that say where a socket is, which are passed along with it.
_SOCKET_VARIABLES = (
    "DOCKER_HOST",
    "CONTAINER_HOST",
    "DBUS_SESSION_BUS_ADDRESS",
    "PULSE_SERVER",
)


class Granted(NamedTuple):
    sockets: list[str]  # canonical
    devices: list[str]
    spellings: list[str]
    variables: dict[str, str]
    warnings: list[str]
    ssh_agent: str | None = None  # the user's socket, which a command reaches only through a filter


class Unusable(ValueError):
    """A socket or a device cannot be granted."""


def locate(given: str, project: str, untrusted: list[str], *, is_socket: bool) -> tuple[str, str]:
    """The path as the user spells it, and the canonical one."""
    kind = "socket" if is_socket else "device"
    variable, slash, rest = given[1:].partition("/") if is_socket and given[0] == "$" else ("", "", "")
    if variable and not os.environ.get(variable):
        advice = ". Start ssh-agent, and give it a key with ssh-add" * (given == SSH_AGENT)
        raise Unusable(f"the socket {quoted(given)} is unknown, since that variable is not set{advice}")
    spelt = os.environ[variable] + slash + rest if variable else os.path.expanduser(given)
    *links, path = trail(spelt := os.path.join(project, spelt.removeprefix("unix://")))
    if any(contains(folder, link) for folder in untrusted for link in links):
        raise Unusable(f"the way to the {kind} {quoted(spelt)} has a link that commands can change")
    try:
        mode = os.stat(spelt).st_mode
    except OSError as error:
        raise Unusable(f"the {kind} {quoted(spelt)} cannot be used: {error.strerror}") from None
    is_device = stat.S_ISCHR(mode) or stat.S_ISBLK(mode) or (stat.S_ISDIR(mode) and path.startswith("/dev/"))
    if not (stat.S_ISSOCK(mode) if is_socket else is_device and path not in ("/dev/shm", "/dev/pts")):
        raise Unusable(f"{quoted(spelt)} is not a {kind}")
    return spelt, path


def may_be_a_way_out(socket: str) -> bool:
    return any(word in "/".join(socket.lower().split("/")[-3:]) for word in _WAYS_OUT)


def danger_of(path: str) -> str | None:
    mode = os.stat(path).st_mode
    if stat.S_ISSOCK(mode):
        is_way_out = may_be_a_way_out(path)
    else:
        is_serial = path.startswith(("/dev/ttyUSB", "/dev/ttyACM"))
        is_way_out = stat.S_ISBLK(mode) or (path.startswith(_RAW_DEVICES) and not is_serial)
    return f"{quoted(path)} is granted, and is a way out of the sandbox" if is_way_out else None


def granted_by(layers: Layers, untrusted: list[str]) -> Granted:
    """What a flag names must be there. What a file names may come and go, as with a server that is off."""
    found, ssh_agent = Granted([], [], [], {}, []), None
    for layer in layers.stack:
        sockets = (*layer.policy.sockets, *[SSH_AGENT] * layer.policy.ssh_agent)
        for paths, entries in ((found.sockets, sockets), (found.devices, layer.policy.devices)):
            for given in entries:
                try:
                    spelt, path = locate(given, layers.project, untrusted, is_socket=paths is found.sockets)
                except Unusable as error:
                    if layer is layers.caller:
                        raise SandboxError(f"Nothing was run, since {error}.") from None
                    found.warnings.append(f"a grant from {printable(layer.source)} is left out: {error}")
                    continue
                if paths is found.sockets and path == os.path.realpath(
                    os.environ.get("SSH_AUTH_SOCK") or "/"
                ):
                    found.variables["SSH_AUTH_SOCK"] = SSH_AGENT_INSIDE
                    ssh_agent = path
                    continue
                paths += [path] * (path not in paths)
                found.spellings.append(spelt)
                found.warnings.extend(filter(None, [danger_of(path)]))
    for name in _SOCKET_VARIABLES if found.sockets else ():
        spelt = "/" + os.environ.get(name, "").partition("/")[2].lstrip("/").partition(",")[0]
        if os.path.realpath(spelt) in found.sockets:
            found.variables[name] = os.environ[name]
            found.spellings.append(spelt)
    return found._replace(ssh_agent=ssh_agent)


def links_to(shown: list[str], spellings: Iterable[str], home: str) -> dict[str, str]:
    """The links by which the user reaches what is shown, with their targets."""
    links: dict[str, str] = {}
    for spelling in {*spellings, os.environ.get("PWD", ""), *_links_in(home, shown)}:
        if spelling.startswith("/") and spelling not in shown:
            *way, end = trail(spelling)
            if way and any(contains(path, end) or contains(end, path) for path in shown):
                links |= {link: os.readlink(link) for link in way}
    return links


def _links_in(home: str, shown: list[str]) -> Iterator[str]:
    """Such as a `~/code` that lies on another disk. By its text: following a link could wake a server."""
    try:
        with os.scandir(home) as entries:
            links = [entry.path for entry in entries if entry.name[0] != "." and entry.is_symlink()]
        for link in links:
            target = os.path.normpath(os.path.join(home, os.readlink(link)))
            if target != "/" and any(contains(target, path) or contains(path, target) for path in shown):
                yield link
    except OSError:
        return
