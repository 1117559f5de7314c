"""From the shared flags to a project's policy."""

import os
from argparse import Namespace

from pathguard.base.cures import SSH_AGENT
from pathguard.base.errors import PolicyError
from pathguard.policy.discovery import find_root
from pathguard.policy.layers import Layer, Layers, gather
from pathguard.policy.model import from_settings

FLAGS = "the command line"


def root_of(options: Namespace) -> str:
    if options.root is not None:
        return str(options.root)
    try:
        return find_root(os.getcwd())
    except FileNotFoundError:
        raise PolicyError(
            "the working directory no longer exists; name the project with --root DIR"
        ) from None


def layers_of(options: Namespace, root: str | None = None) -> Layers:
    try:
        policy = from_settings(
            {
                "read": _from_here(options.allow_read),
                "write": _from_here(options.allow_write),
                "deny": options.deny,
                "protect": options.protect,
                "read_only": options.read_only,
            }
            | (_process_settings(options) if "env" in options else {})
        )
    except PolicyError as error:
        raise PolicyError(f"{FLAGS}: {error}") from None
    return gather(root or root_of(options), Layer(FLAGS, policy))


def flags_of(options: Namespace) -> list[str]:
    """The shared flags but --root, spelt so that another pathguard process anywhere gets the same policy."""
    paths = ("allow_read", "allow_write", "allow_socket", "allow_device")
    given = vars(options) | {key: _from_here(getattr(options, key)) for key in paths}
    repeated = (
        "deny",
        "protect",
        *paths,
        "env",
        "dotenv",
        "allow_host",
        "host_port",
        "publish",
        "waive",
        "secret",
    )
    pairs = [(key, value) for key in repeated for value in given[key]]
    pairs += [(key, given[key]) for key in ("timeout", "backend") if given[key]]
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in pairs]
    switches = {
        "--read-only": options.read_only,
        "--no-broker": options.no_broker,
        "--ssh-agent": options.ssh_agent,
        "--no-journal": not options.journal,
        "--publish-when-served": bool(options.publish),
    }
    return flags + [flag for flag, is_given in switches.items() if is_given]


def ports_at_once(options: Namespace) -> list[str]:
    """`run --publish` is about one command. The hook's and the server's flag is about all of them."""
    return list(options.publish) if options.command == "run" and not options.publish_when_served else []


def assigned_variables(options: Namespace) -> dict[str, str]:
    assigned = dict(entry.split("=", 1) for entry in options.env if "=" in entry)
    if "" in assigned:
        raise PolicyError("--env needs a name before the =")
    return assigned


def _process_settings(options: Namespace) -> dict[str, object]:
    return {
        "env": [entry for entry in options.env if "=" not in entry],
        "set": assigned_variables(options),
        "dotenv": options.dotenv,
        "sockets": _from_here(options.allow_socket),
        "devices": _from_here(options.allow_device),
        "publish": [] if ports_at_once(options) else options.publish,
        "timeout": options.timeout,
        "broker": not options.no_broker,
        "hosts": options.allow_host,
        "host_ports": options.host_port,
        "secrets": _secrets(options.secret),
        "ssh_agent": options.ssh_agent,
    }


def _secrets(flags: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, has_hosts, hosts in (flag.partition("=") for flag in flags):
        if not has_hosts:  # not quoted, since it may be the secret itself
            raise PolicyError("--secret takes a variable's name and its hosts, as in GITHUB_TOKEN=@github")
        found.setdefault(name, []).extend(hosts.split(","))
    return found


def _from_here(folders: list[str]) -> list[str]:
    """A folder typed in a shell starts at the working directory. An empty one stays empty, and is refused."""
    expanded = map(os.path.expanduser, folders)
    return [
        path if path[:1] in ("/", "") or path == SSH_AGENT else os.path.join(os.getcwd(), path)
        for path in expanded
    ]
