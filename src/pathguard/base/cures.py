"""The `pathguard allow` command that a refusal names."""

import re
from enum import Enum

from pathguard.base.display import shell_word

SSH_AGENT = "$SSH_AUTH_SOCK"  # granted by its variable, since its path changes with each login


class Grantable(Enum):
    """Each value is the word after `pathguard allow`."""

    HOST = "host"
    PORT = "port"
    PUBLISH = "publish"
    READ = "read"
    WRITE = "write"
    SOCKET = "socket"
    DEVICE = "device"
    ENV = "env"
    DOTENV = "dotenv"


_FLAGS = {Grantable.PORT: "host-port"} | {
    kind: kind.value for kind in (Grantable.PUBLISH, Grantable.ENV, Grantable.DOTENV)
}


def allow_command(kind: Grantable, value: object) -> str:
    return f"`pathguard allow {kind.value} {shell_word(str(value))}`"


def cure(kind: Grantable, value: object) -> str:
    """The end of a sentence: the lasting way, and the one for a single command."""
    flag = _FLAGS.get(kind, f"allow-{kind.value}")
    once = "--ssh-agent" if value == SSH_AGENT else f"--{flag} {shell_word(str(value))}"
    return f"the user can run {allow_command(kind, value)}, or pass {once}."


def cure_in(message: str) -> tuple[Grantable, str] | None:
    """What a recorded refusal offered. The agent picks what is refused, so only the user may act on this."""
    import shlex

    kinds = "|".join(kind.value for kind in Grantable)
    offers = re.findall(rf"""`pathguard allow ({kinds}) ((?:'[^']*'|"'"|[\w@%+=:,./-])+)`""", message)
    return (Grantable(offers[-1][0]), shlex.split(offers[-1][1])[0]) if offers else None
