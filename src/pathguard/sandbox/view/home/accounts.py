"""The system's lists of users and hosts, as they must read where its services are out of reach."""

import grp
import os
import pwd
import re
from collections.abc import Iterator

from pathguard.base.settings_files import read_or_empty
from pathguard.sandbox.view.home.memo import Disk
from pathguard.sandbox.view.standins import StandIn


def account_home() -> str | None:
    """Where ssh and the JVM look, whatever HOME says."""
    try:
        return pwd.getpwuid(os.geteuid()).pw_dir
    except KeyError:
        return None


def system_lists(disk: Disk) -> Iterator[StandIn]:
    try:
        user = pwd.getpwuid(os.geteuid())
        yield from _with_entry(disk, "/etc/passwd", [user.pw_name, "x", *user[2:]])
        group = grp.getgrgid(os.getegid())
        yield from _with_entry(disk, "/etc/group", [group.gr_name, "x", group.gr_gid, ""])
    except KeyError:
        pass  # it has no name outside either
    # No other address can be reached, so these names are left to the resolver.
    if disk.depend_on_contents("/etc/hosts"):
        text = read_or_empty("/etc/hosts")
        if (
            local := re.sub(rb"(?mi)^[ \t]*(?!127\.|::1\s|0\.0\.0\.0|f[ef]0)[0-9a-f:].*\n?", b"", text)
        ) != text:
            yield StandIn(os.path.realpath("/etc/hosts"), local)


def _with_entry(disk: Disk, path: str, fields: list[object]) -> Iterator[StandIn]:
    """For an account that only LDAP or systemd knows."""
    if disk.depend_on_contents(path):
        lines = read_or_empty(path).splitlines()
        if not any(line.split(b":")[2:3] == [str(fields[2]).encode()] for line in lines):
            entry = os.fsencode(":".join(re.sub("[:\n]", " ", str(field)) for field in fields))
            yield StandIn(os.path.realpath(path), b"\n".join([*lines, entry, b""]))
