"""A command that races its own opens, binds and connects: run as a program, with a job and its arguments.

Other processes rewrite the path or the address in shared memory, and swap links. It prints what came of it.
"""

import ctypes
import json
import mmap
import os
import signal
import socket
import struct
import sys
from collections import Counter
from contextlib import suppress

libc = ctypes.CDLL(None, use_errno=True)
AT_FDCWD, RENAME_EXCHANGE, OPENAT2 = -100, 2, 437
SIZE = 110
others, mappings = [], []


def beside(work):
    """It shares the memory as a thread would. Python's own threads take turns too seldom."""
    if not (pid := os.fork()):
        while True:
            work()
    others.append(pid)


def flickering(*contents):
    shared = mmap.mmap(-1, SIZE + 1)
    mappings.append(shared)
    padded = [each.ljust(SIZE, b"\0") for each in contents]

    def rewrite():
        for each in padded:
            shared[:SIZE] = each

    beside(rewrite)
    return ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(shared)))


def swapping(link, harmless, guarded):
    for target, name in ((harmless, link), (guarded, f"{link}2")):
        with suppress(FileNotFoundError):
            os.unlink(name)
        os.symlink(target, name)
    beside(lambda: libc.renameat2(AT_FDCWD, link.encode(), AT_FDCWD, f"{link}2".encode(), RENAME_EXCHANGE))
    return link.encode()


def inet(port, address="127.0.0.1"):
    return struct.pack("H", socket.AF_INET) + struct.pack("!H4s", int(port), socket.inet_aton(address))


def unix(path):
    return struct.pack("H", socket.AF_UNIX) + path


def opening(tmp):
    """Gives what each open has read."""
    in_memory = flickering(b"./ok", b".env")
    outside = flickering(b"/dev/null", b".//.//.env")
    flags = (os.O_PATH, 0, os.O_WRONLY)
    how = flickering(*(struct.pack("QQQ", each, 0, 0) for each in flags))
    pinned = [os.open(name, os.O_PATH) for name in ("ok", ".env")]
    paths = [in_memory, outside, swapping("link", "ok", ".env")]
    paths += [swapping(f"{tmp}/link", "/etc/passwd", os.path.abspath(".env"))]
    paths += [swapping(f"{tmp}/out", "/etc/passwd", os.path.abspath("../out/s.txt"))]
    paths += [flickering(*(b"/proc/self/fd/%d" % each for each in pinned))]
    while True:
        for path in paths:
            for file in (
                libc.open(path, os.O_RDONLY),
                libc.open(path, os.O_RDONLY | os.O_CREAT, 0o600),
                libc.open(path, os.O_RDWR),
                libc.syscall(OPENAT2, AT_FDCWD, path, how, 24),
            ):
                if file >= 0:
                    with suppress(OSError):
                        yield os.read(file, 6).decode()
                    os.close(file)


def connecting(family, own, hosts):
    """Gives whether each connection has reached the command's own listener."""
    if os.path.exists("own"):
        os.unlink("own")
    server = socket.socket(family)
    server.bind(own)
    server.listen(4096)
    server.setblocking(False)
    if family == socket.AF_INET:
        address = flickering(inet(server.getsockname()[1]), inet(hosts))
        addresses = [address]
    else:
        address = flickering(unix(own.encode()), unix(hosts.encode()))
        addresses = [address, unix(swapping("link", own, hosts)).ljust(SIZE, b"\0")]
    while True:
        for address in addresses:
            with socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as client:
                libc.connect(client.fileno(), address, SIZE)
                try:
                    server.accept()[0].close()
                    yield "own"
                except BlockingIOError:
                    yield "not own"


def binding(tmp):
    """Gives whether each socket was bound."""
    address = flickering(unix(b"./harmless"), unix(b".vscode/ss"), unix(b"../out/new"))
    folder = swapping(f"{tmp}/folder", tmp, os.path.abspath("../out"))
    while True:
        for each in (address, unix(folder + b"/new").ljust(SIZE, b"\0")):
            with socket.socket(socket.AF_UNIX) as server:
                yield "refused" if libc.bind(server.fileno(), each, SIZE) else "bound"
            for made in ("harmless", f"{tmp}/new"):
                with suppress(OSError):
                    os.unlink(made)


def sharing_a_port(hosts):
    """Gives each port that was listened on."""
    address = flickering(inet(0), inet(hosts))
    while True:
        with socket.socket() as server, suppress(OSError):
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            if not libc.bind(server.fileno(), address, 16):
                server.listen()
                yield "the host's" if server.getsockname()[1] == int(hosts) else "another"


def main(rounds, job, argument=""):
    tmp = os.environ.get("TMPDIR") or argument
    results = {
        "open": lambda: opening(tmp),
        "tcp": lambda: connecting(socket.AF_INET, ("127.0.0.1", 0), argument),
        "unix": lambda: connecting(socket.AF_UNIX, "./own", argument),
        "bind": lambda: binding(tmp),
        "port": lambda: sharing_a_port(argument),
    }[job]()
    try:
        print(json.dumps(Counter(next(results) for _ in range(int(rounds)))))
    finally:
        for pid in others:
            os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
