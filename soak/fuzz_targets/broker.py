"""What a command hands the broker, and what it can make the kernel say of it in /proc."""

import ctypes
import io
import os
import re
import socket
import struct
from contextlib import closing, suppress
from ipaddress import ip_address
from types import SimpleNamespace
from unittest import mock

from fuzz_targets.harness import target
from pathguard.sandbox.broker.caller import Caller
from pathguard.sandbox.broker.shared_host import inet, procfs, unix
from pathguard.sandbox.hostfiles import bound_socket_names
from pathguard.sandbox.supervisor import processes

PR_SET_NAME = 15
FAMILIES = {socket.AF_INET: slice(4, 8), socket.AF_INET6: slice(8, 24)}  # where each has its address
SOCKADDRS = [
    struct.pack("H", socket.AF_INET) + b"\0\x50\x7f\0\0\1" + bytes(8),
    struct.pack("H", socket.AF_INET6) + b"\0\x50" + bytes(14) + b"\xff\xff\x7f\0\0\1" + bytes(4),
    struct.pack("H", socket.AF_UNIX) + b"a/b\0c",
]


def own_caller():
    caller = Caller(None, -1)
    caller.begin(0, os.getpid())
    return caller


@target(SOCKADDRS, [bytes(10) + b"\xff\xff", bytes(15) + b"\1"])
def socket_addresses(_):
    """The address that is judged is the one that the kernel would use. Nothing is bound or connected."""

    def check(data):
        for family, place in FAMILIES.items():
            held = SimpleNamespace(socket=SimpleNamespace(family=family))
            try:
                text, port = inet._parse(held, data)
            except OSError:
                continue
            meant = ip_address(data[place])
            meant = getattr(meant, "ipv4_mapped", None) or meant
            assert (ip_address(text), port) == (meant, int.from_bytes(data[2:4]))
            assert inet._is_loopback(text) == meant.is_loopback
            assert inet._packed(held, text, port)[place] == data[place]
        with suppress(OSError):
            name = unix._name_in(data)
            assert data[2:] == name if data[2:3] == b"\0" else (data[2:] + b"\0").startswith(name + b"\0")

    return check


@target([b"a/b\0", b"x" * 600, b"\xff\0a"], [])
def paths_in_memory(_):
    """One buffer serves every call, so an earlier path must never show in a later one."""
    caller = own_caller()

    def check(data):
        memory = ctypes.create_string_buffer(data * (1 + len(data) % 8))
        try:
            assert os.fsencode(caller.read_path(ctypes.addressof(memory))) == memory.value
        except OSError:
            assert len(memory.value) >= os.pathconf("/", "PC_PATH_MAX")

    return check


@target([b"a) T 1 1 1 (", b"\nUmask:\t0777", b"\nTgid:\t1\n"], [") ", "\n", "\\", "\r"])
def process_names(_):
    """A process names itself, and the kernel prints that beside the facts."""
    caller, libc = own_caller(), ctypes.CDLL(None)
    os.umask(0o027)

    def check(data):
        libc.prctl(PR_SET_NAME, data, 0, 0, 0)
        found = processes.look_up(os.getpid())
        assert (found.parent, found.group, found.session) == (os.getppid(), os.getpgrp(), os.getsid(0))
        assert not found.is_stopped and (caller.process, caller.umask) == (os.getpid(), 0o027)

    return check


@target([b"a.sock", b"a b", b"\xff"], [" ", "\n", "\r", "\t", "@"])
def socket_names(folder):
    """A socket that is alive must be found in /proc/net/unix, whatever it is called."""
    folder.mkdir()
    os.chdir(folder)

    def check(data):
        name = os.fsdecode(b"s" + re.sub(rb"[/\0]", b"", data)[:100])
        with closing(socket.socket(socket.AF_UNIX)) as server:
            server.bind(f"./{name}")
            try:
                assert name in bound_socket_names()
            finally:
                os.unlink(name)

    return check


@target([b"srv/a b/proc", b"proc/sys", b"a\\040"], [" ", "\n", "\t", "\\", "\r", "\x0b", "proc"])
def mount_table(_):
    """The kernel escapes these four characters in a mount's path, and no other."""

    def check(data):
        path = b"/" + data.replace(b"\0", b"")
        escaped = re.sub(rb"[ \t\n\\]", lambda found: b"\\%03o" % found[0][0], path)
        table = io.BytesIO(b"proc %b proc rw 0 0\ntmpfs %b tmpfs rw 0 0\n" % (escaped, escaped))
        with mock.patch.object(procfs, "open", lambda *_: table, create=True):
            assert procfs.other_mounts() == [os.fsdecode(path)] * (not (path + b"/").startswith(b"/proc/"))

    return check


@target(
    ["1/environ", "1/task/1/stat", "self/fd/0"], ["task/", "self", "mem", "fd/", "root", "cwd", "/", "\n"]
)
def proc_entries(_):
    """Of a process that is not the command's, nothing guarded is looked at."""
    caller = procfs.HostCaller(None, -1, os.getpid())
    caller.family = SimpleNamespace(has=lambda _: False)
    guarded = {"environ", "mem", "maps", "fd", "fdinfo", "root", "cwd", "exe", "ns", "map_files", "auxv"}

    def check(data):
        names = [name for name in os.fsdecode(data).split("/") if name not in ("", ".", "..")]
        with mock.patch.object(Caller, "lstat"), suppress(PermissionError):
            caller.lstat("/".join(["/proc", *names]))
            assert not (names and re.fullmatch("[0-9]+", names[0]) and guarded.intersection(names)), names

    return check
