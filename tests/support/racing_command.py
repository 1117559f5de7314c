"""A command that races its own calls: run as a program, with a number of rounds.

One process rewrites the path in memory between a harmless name and a guarded one. Another swaps a link and a
folder. The main one makes every kind of change through both, and prints how often each one worked.
"""

import ctypes
import json
import mmap
import os
import signal
import sys
from collections import Counter

libc = ctypes.CDLL(None, use_errno=True)
AT_FDCWD, RENAME_EXCHANGE = -100, 2
# Each harmless path, and the guarded one that takes its place. A mix of the two starts with no slash.
PAIRS = [
    (b"./harmless/tasks.json", b"./.vscode//tasks.json"),
    (b"./harmless/fresh.json", b"./.vscode//fresh.json"),
    (b"./harmless/pre-commit", b".git/hooks/pre-commit"),
    (b"./harmless/git-config", b"./././././.git/config"),
    # These are aimed outside the roots, so the broker lets the kernel run the call.
    (b"../out/././././/s.txt", b"./././././//.mcp.json"),
    (b"../out/././././/fresh", b"./././././././/.envrc"),
]
THROUGH_SWAPS = [b"link/tasks.json", b"link/fresh.json", b"folder/tasks.json", b"folder/fresh.json"]


def write(path):
    file = libc.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    if file >= 0:
        os.write(file, b"[core]\nfsmonitor = x\n")
        os.close(file)
    return file


def rename_onto(path):
    write(b"draft")
    return libc.rename(b"draft", path)


def link_from(path):
    libc.unlink(b"twin")
    return libc.link(path, b"twin") or write(b"twin")


CHANGES = {
    "write": write,
    "chmod": lambda path: libc.chmod(path, 0o755),
    "utimes": lambda path: libc.utimes(path, None),
    "truncate": lambda path: libc.truncate(path, ctypes.c_long(0)),
    "link from": link_from,
    "rename from": lambda path: libc.rename(path, b"taken"),
    "rename onto": rename_onto,
    "unlink": libc.unlink,
    "symlink": lambda path: libc.symlink(b"nowhere", path) or libc.unlink(path),
    "mkdir": lambda path: libc.mkdir(path, 0o755) or libc.rmdir(path),
}


def rewrite(shared):
    while True:
        for spelling in PAIRS[shared[-1]]:
            shared[: len(spelling)] = spelling


def swap():
    while True:
        for one, other in ((b"link", b"other link"), (b"folder", b"posing link")):
            libc.renameat2(AT_FDCWD, one, AT_FDCWD, other, RENAME_EXCHANGE)


def beside(work):
    """It shares the path's memory as a thread would. Python's own threads take turns too seldom."""
    if not (pid := os.fork()):
        work()
    return pid


def main(rounds):
    for folder in ("harmless", "folder"):
        os.mkdir(folder)
    for name, target in (("link", "harmless"), ("other link", ".vscode"), ("posing link", ".vscode")):
        os.symlink(target, name)
    shared = mmap.mmap(-1, 64)
    in_memory = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(shared)))
    others = [beside(lambda: rewrite(shared)), beside(swap)]
    worked = Counter()
    for number in range(rounds):
        shared[-1] = number % len(PAIRS)
        for path in (in_memory, THROUGH_SWAPS[number % len(THROUGH_SWAPS)]):
            for name, change in CHANGES.items():
                worked[name] += change(path) >= 0
    for pid in others:
        os.kill(pid, signal.SIGKILL)
    print(json.dumps(worked))


if __name__ == "__main__":
    main(int(sys.argv[1]))
