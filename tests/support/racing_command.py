"""A command that races its own calls: run as a program, with a job, two counts and the host's port.

A second process turns what each call is aimed at from something harmless to something closed, and back: it
rewrites a path or an address in shared memory, or swaps a link. A call counts as raced only if it did so
during that call. It makes at least as many calls as the first count says, goes on until the second were
raced, and prints what came of them all.

With `--still`, the turns come only between calls, and every call counts.
"""

import ctypes
import itertools
import json
import mmap
import os
import signal
import socket
import struct
import sys
import time
from collections import Counter
from contextlib import suppress

libc = ctypes.CDLL(None, use_errno=True)
AT_FDCWD, RENAME_EXCHANGE, OPENAT2 = -100, 2, 437
SIZE = 110  # of a sockaddr_un
PATIENCE = 30  # seconds to wait for a race on a busy machine
TMP = os.environ.get("TMPDIR")


class Racer:
    """It shares memory as a thread would. Python's own threads take turns too seldom."""

    def __init__(self):
        self.is_still = False
        self.tries = self.raced = self.pid = 0
        self.turns = []  # for each target, what turns it once
        self.shared = (ctypes.c_uint64 * 64).from_buffer(mmap.mmap(-1, 512))  # their counts, then the aim

    def add(self, turn):
        self.turns.append(turn)
        return len(self.turns) - 1

    def start(self):
        if not (pid := os.fork()):
            libc.prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG
            while True:
                for _ in range(15):
                    aim = self.shared[-1]
                    self.shared[aim] += self.turns[aim]()
                time.sleep(0)  # waking interrupts the other process, so even one core gives a race
        self.pid = pid

    def during(self, target, call, *arguments):
        if not (self.pid or self.is_still):
            self.start()
        if self.is_still and os.urandom(1) < b"\x80":
            self.turns[target.number]()
        self.shared[-1] = target.number
        before = self.shared[target.number]
        result = call(*arguments)
        self.raced += self.is_still or self.shared[target.number] != before
        self.tries += 1
        return result


racer = Racer()


class Flickering:
    """Memory that holds each of `contents` in turn. A torn mix of two must lead only to scratch files."""

    def __init__(self, *contents):
        memory = mmap.mmap(-1, SIZE + 1)
        padded = itertools.cycle([each.ljust(SIZE, b"\0") for each in contents])

        def turn():
            memory[:SIZE] = next(padded)
            return True

        turn()
        self.number = racer.add(turn)
        self._as_parameter_ = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(memory)))


class Swapping:
    """A path that starts with `name`, which changes places with a link to `closed`.

    It is a link to `harmless`, or without that a folder.
    """

    def __init__(self, name, harmless, closed, then="", wrap=bytes):
        os.symlink(harmless, name) if harmless else os.mkdir(name)
        os.symlink(closed, f"{name}2")
        names = AT_FDCWD, name.encode(), AT_FDCWD, f"{name}2".encode()
        self.number = racer.add(lambda: not libc.renameat2(*names, RENAME_EXCHANGE))
        self._as_parameter_ = wrap(f"{name}{then}".encode())


def fresh_tmp():
    os.mkdir(folder := f"{TMP}/{os.urandom(3).hex()}")
    return folder


def inet(port):
    return struct.pack("H", socket.AF_INET) + struct.pack("!H4s", int(port), socket.inet_aton("127.0.0.1"))


def unix(path):
    return (struct.pack("H", socket.AF_UNIX) + path).ljust(SIZE, b"\0")


# Each harmless path, and the guarded one that takes its place.
PAIRS = [
    (b"./harmless/tasks.json", b"./.vscode//tasks.json"),
    (b"./harmless/fresh.json", b"./.vscode//fresh.json"),
    (b"./harmless/pre-commit", b".git/hooks/pre-commit"),
    (b"./harmless/git-config", b"./././././.git/config"),
    # These are aimed outside the roots, so the broker lets the kernel run the call.
    (b"../out/././././/s.txt", b"./././././//.mcp.json"),
    (b"../out/././././/fresh", b"./././././././/.envrc"),
]
APPENDING = os.O_WRONLY | os.O_CREAT | os.O_APPEND


def write(file):
    if file >= 0:
        os.write(file, b"[core]\nfsmonitor = x\n")
        os.close(file)
    return file


def rename_onto(path):
    write(libc.open(b"draft", APPENDING | os.O_TRUNC, 0o644))
    return racer.during(path, libc.rename, b"draft", path)


def link_from(path):
    libc.unlink(b"twin")
    return racer.during(path, libc.link, path, b"twin") or write(libc.open(b"twin", APPENDING, 0o644))


CHANGES = {
    "write": lambda path: write(racer.during(path, libc.open, path, APPENDING, 0o644)),
    "chmod": lambda path: racer.during(path, libc.chmod, path, 0o755),
    "utimes": lambda path: racer.during(path, libc.utimes, path, None),
    "truncate": lambda path: racer.during(path, libc.truncate, path, ctypes.c_long(0)),
    "link from": link_from,
    "rename from": lambda path: racer.during(path, libc.rename, path, b"taken"),
    "rename onto": rename_onto,
    "unlink": lambda path: racer.during(path, libc.unlink, path),
    "symlink": lambda path: racer.during(path, libc.symlink, b"nowhere", path) or libc.unlink(path),
    "mkdir": lambda path: racer.during(path, libc.mkdir, path, 0o755) or libc.rmdir(path),
}


def changing(_):
    """Gives each change, and whether it worked."""
    os.mkdir("harmless")
    paths = [Flickering(*pair) for pair in PAIRS]
    for name in ("tasks", "fresh"):
        paths += [Swapping(f"link-{name}", "harmless", ".vscode", f"/{name}.json")]
        paths += [Swapping(f"folder-{name}", None, ".vscode", f"/{name}.json")]
    for path in itertools.cycle(paths):
        for name, change in CHANGES.items():
            yield f"{name} {'failed' if change(path) < 0 else 'worked'}"


def opening(_):
    """Gives what each open has read."""
    os.symlink(tmp := fresh_tmp(), "t")
    with open(f"{tmp}/ok", "w") as file:
        file.write("in tmp")
    pinned = [os.open(name, os.O_PATH) for name in ("ok", ".env")]
    paths = [
        Flickering(b"./ok", b".env"),
        Flickering(b"t/ok", b".env"),
        Flickering(*(b"/proc/self/fd/%d" % each for each in pinned)),
        Swapping("link", "ok", ".env"),
        Swapping(f"{tmp}/link", "ok", os.path.abspath(".env")),
        Swapping(f"{tmp}/away", "ok", os.path.abspath("../out/s.txt")),
    ]
    how = Flickering(*(struct.pack("QQQ", each, 0, 0) for each in (os.O_PATH, os.O_RDONLY, os.O_WRONLY)))
    for path in itertools.cycle(paths):
        for file in (
            racer.during(path, libc.open, path, os.O_RDONLY),
            racer.during(path, libc.open, path, os.O_RDONLY | os.O_CREAT, 0o600),
            racer.during(path, libc.open, path, os.O_RDWR),
            racer.during(path, libc.syscall, OPENAT2, AT_FDCWD, path, bytes(24), 24),
            racer.during(how, libc.syscall, OPENAT2, AT_FDCWD, b".env", how, 24),
        ):
            text = "nothing"
            if file >= 0:
                with suppress(OSError):
                    text = os.read(file, 6).decode()
                os.close(file)
            yield text


def connecting(server, addresses):
    """Gives whether each connection has reached the command's own listener."""
    server.listen(4096)
    server.setblocking(False)
    for address in itertools.cycle(addresses):
        with socket.socket(server.family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as client:
            # With a reset, no port is left waiting, so that a long run does not use them up.
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            racer.during(address, libc.connect, client.fileno(), address, SIZE)
            try:
                server.accept()[0].close()
                yield "own"
            except BlockingIOError:
                yield "not own"


def connecting_by_tcp(hosts):
    (server := socket.socket()).bind(("127.0.0.1", 0))
    return connecting(server, [Flickering(inet(server.getsockname()[1]), inet(hosts))])


def connecting_by_path(_):
    (server := socket.socket(socket.AF_UNIX)).bind("own")
    addresses = [Flickering(unix(b"own"), unix(b"its")), Swapping("link", "own", "its", wrap=unix)]
    return connecting(server, addresses)


def binding(_):
    """Gives whether each socket was bound."""
    tmp = fresh_tmp()
    os.symlink(tmp, "t")
    addresses = [
        Flickering(unix(b"./harmless"), unix(b".vscode/ss"), unix(b"../out/new")),
        Swapping("t/folder", tmp, os.path.abspath("../out"), "/new", wrap=unix),
    ]
    for address in itertools.cycle(addresses):
        with socket.socket(socket.AF_UNIX) as server:
            yield "refused" if racer.during(address, libc.bind, server.fileno(), address, SIZE) else "bound"
        for made in ("harmless", "t/new"):
            with suppress(OSError):
                os.unlink(made)


def sharing_a_port(hosts):
    """Gives each port that was listened on."""
    address = Flickering(inet(0), inet(hosts))
    while True:
        with socket.socket() as server:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            file = server.fileno()
            if racer.during(address, libc.bind, file, address, 16) or libc.listen(file, 1):
                yield "refused"
            else:
                yield "the host's" if server.getsockname()[1] == int(hosts) else "another"


JOBS = {
    "change": changing,
    "open": opening,
    "tcp": connecting_by_tcp,
    "unix": connecting_by_path,
    "bind": binding,
    "port": sharing_a_port,
}


def main(job, tries, wanted, port, *flags):
    racer.is_still = "--still" in flags
    outcomes, raced, deadline = Counter(), 0, time.monotonic() + PATIENCE
    for outcome in JOBS[job](port):
        outcomes[outcome] += 1
        if racer.raced > raced:
            raced, deadline = racer.raced, time.monotonic() + PATIENCE
        if (racer.tries >= int(tries) and raced >= int(wanted)) or time.monotonic() > deadline:
            break
    print(json.dumps({"tries": racer.tries, "raced": racer.raced, "outcomes": outcomes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
