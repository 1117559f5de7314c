"""A command's output, what is said about it, and the command line."""

import io
import os
from contextlib import redirect_stderr, redirect_stdout, suppress
from types import SimpleNamespace
from unittest import mock

from fuzz_targets.harness import project, target
from pathguard.base import cures, display
from pathguard.cli.arguments import parse
from pathguard.guard.api import gate_of
from pathguard.journal import moments
from pathguard.sandbox.explain import network, withheld
from pathguard.sandbox.explain import paths as explain
from pathguard.sandbox.signing import UnsignedCommits

COMPLAINTS = [
    "cat: .env: Permission denied\n\x1b[1mtouch: cannot touch '../out/f': Read-only file system",
    "error: could not lock config file .git/config: Device or resource busy",
    "sh: 1: can't cd to away\nsh: 1: /opt/x: not found\nzsh: permission denied: secret",
]


@target(COMPLAINTS, ["ENOENT", "EROFS", "\u017f", "\u212a", "\u2018", "\u2019", ": ", "fatal: ", ".git/"])
def explanations(folder):
    gate = gate_of(project(folder))

    def check(data):
        for verdict in explain.denials(gate, lambda path: path.startswith("/usr"), "d/..", data):
            assert not verdict.allowed

    return check


@target(["10m", "2 h ago", "9:30", "2026-03-01 14:30+01:00"], ["0001-01-01", "9999-12-31", "T", "Z", "-W01"])
def moment(_):
    def check(data):
        try:
            assert isinstance(moments.seconds_since_epoch(os.fsdecode(data)), float)
        except ValueError as error:
            assert "is not a time" in str(error)

    return check


HINTS = [
    "curl: Could not resolve host: a.test port 8443\nconnect to 10.0.0.1:22: Network is unreachable",
    "KeyError: 'HOME'\nsudo: no\ncannot connect to /run/a.sock: No such file\nfatal: not a git repository",
    "0 1 A <a> 1 +0\tcommit: x",
]


@target(HINTS, ["a.test", " port ", "ENETUNREACH", "/dev/kvm", " is not set", "Permission denied", "\u0663"])
def hints(folder):
    """What else is read from a command's output, and from its reflog. A hint is one line of text."""
    gate = gate_of(project(folder))
    plan = mock.MagicMock(covers=[], secrets=[], given=[], env_files=[])
    (log := folder / "logs/HEAD").parent.mkdir()
    unsigned = UnsignedCommits([str(folder)])

    def check(data):
        resolver = SimpleNamespace(refused=["a.test"], name_at=lambda _: None)
        gateway = SimpleNamespace(resolver=resolver, wants=SimpleNamespace(hosts=[], host_ports=set()))
        log.write_bytes(data)
        found = [
            *network.denials(gateway, {}, data),
            *withheld.denials(gate, plan, SimpleNamespace(found=dict), data, has_failed=True),
            *filter(None, [unsigned.warning()]),
        ]
        plan.reset_mock()
        assert all(not each.allowed and each.message.isprintable() for each in found), found

    return check


@target(
    ["a b", "it's `pathguard allow host b.test`", "\x1b[1m\x1b]0;a\x07\u202e"],
    ["`pathguard allow env ", "'", "`"],
)
def shown_text(_):
    """Text stays text, and the cure that is read back from a refusal is the one that it offered."""

    def check(data):
        text = os.fsdecode(data)
        assert display.printable(text).isprintable() and display.quoted(text).isprintable()
        assert len(display.without_escape_sequences(text)) <= len(text)
        assert cures.cure_in(f"Refused {display.quoted(text)}.") is None
        if text.isprintable() and text:
            message = f"Refused {display.quoted(text)}. To allow it, {cures.cure(cures.Grantable.READ, text)}"
            assert cures.cure_in(message) == (cures.Grantable.READ, text), message

    return check


COMMAND_LINES = [
    "run --timeout 1m --env A=1 --publish 80 -- ls",
    "agent --deny a claude -p -- b",
    "log --since 1h",
]


@target(
    [line.replace(" ", "\x01") for line in COMMAND_LINES],
    ["--", "=", "--secret", "--memory", "--host-port", "allow", "undo", "rewind", "serve", "hook", "codex"],
)
def command_lines(_):
    """They are only parsed. An error is a line of text."""

    def check(data):
        with redirect_stdout(io.StringIO()), redirect_stderr(said := io.StringIO()), suppress(SystemExit):
            parse(os.fsdecode(data.replace(b"\0", b"")).split("\x01"))
        assert said.getvalue().replace("\n", "").isprintable()

    return check
