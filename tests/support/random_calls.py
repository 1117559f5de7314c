"""A program that makes seeded random system calls below its working directory, and prints what came of them.

Usage: SEED COUNT NUMBERS [--no-path-by-openat2] [--empty-attribute-names], where NUMBERS is JSON. Every
thread has its own folder, working directory and umask. The program needs only the standard library, so that
it runs in the sandbox.
"""

import ctypes
import errno
import fcntl
import json
import os
import random
import socket
import stat
import struct
import sys
import tempfile
import threading

THREADS = 3
NAMES = ["a", "b", "c", "d"]
AT_FDCWD, NOFOLLOW, REMOVEDIR, FOLLOW, EMPTY_PATH, CLONE_FS = -100, 0x100, 0x200, 0x400, 0x1000, 0x200
libc = ctypes.CDLL(None, use_errno=True)


def checks_attribute_names_first():
    """Of a bad file and a bad name, older kernels report the file. The broker reports the name."""
    calls = (
        (libc.setxattr, b"", b"", b"", 0, 0),
        (libc.fsetxattr, 999, b"", b"", 0, 0),
        (libc.removexattr, b"", b""),
        (libc.fremovexattr, 999, b""),
    )
    return all(call(*arguments) and ctypes.get_errno() == errno.ERANGE for call, *arguments in calls)


def checks_a_renames_slash_first():
    """Of a slash after a file and a rename onto an ancestor, older kernels report the slash."""
    with tempfile.TemporaryDirectory(b"") as folder:
        os.mknod(folder + b"/file")
        return libc.rename(folder + b"/file", folder + b"/") and ctypes.get_errno() == errno.ENOTDIR


class Player:
    def __init__(self, seed, numbers):
        self.chance, self.numbers = random.Random(seed), numbers
        self.files, self.log = [], []
        self.bad_name = b"" if "--empty-attribute-names" in sys.argv else b"bad.b"

    def pick(self, *choices):
        return self.chance.choice(choices)

    def relative(self):
        parts = [self.pick(*NAMES * 6, ".", "..") for _ in range(self.pick(1, 1, 1, 1, 2, 2, 3))]
        return "/".join(parts) + self.pick(*[""] * 9, "/")

    def followed(self):
        """For a call that follows a last link, which may be a descriptor's."""
        return f"/proc/self/fd/{self.file()}".encode() if self.chance.random() < 0.1 else self.path()

    def path(self):
        start = self.pick(*[""] * 12, "./", f"{self.top}/", "/proc/thread-self/cwd/")
        return (start + self.relative() if self.chance.random() < 0.99 else "").encode()

    def file(self):
        return self.pick(*self.files * 4, 999)

    def folder(self):
        return self.file() if self.chance.random() < 0.2 else AT_FDCWD

    def flags(self):
        extras = (os.O_CREAT, os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW, os.O_CLOEXEC)
        flags = self.pick(os.O_RDONLY, os.O_WRONLY, os.O_RDWR) | os.O_NONBLOCK
        for extra in extras:
            flags |= extra * (self.chance.random() < 0.35)
        return self.pick(*[flags] * 12, flags | os.O_DIRECTORY, os.O_PATH, os.O_TMPFILE | os.O_RDWR)

    def mode(self):
        """The owner keeps the rights to list and search, which the broker needs on the way from the root."""
        return self.pick(0o777, 0o777, 0o755, 0o700, 0o750, 0o555, 0o1777, 0o2755)

    def owner(self):
        return self.pick((-1, -1), (os.geteuid(), os.getegid()), (-1, os.getegid()), (4242, -1))

    def times(self, form):
        return self.pick(*[struct.pack(form, 1000, self.chance.randrange(1000))] * 3, 0)

    def attribute(self):
        return self.pick(b"user.a", b"user.b", b"bad.a", self.bad_name), b"value", 5, self.pick(0, 0, 1, 2)

    def arguments(self, name):
        path, folder, mode, pick = self.path, self.folder, self.mode, self.pick
        if name == "openat2":
            flags = self.flags()
            flags = os.O_NONBLOCK if flags == os.O_PATH and "--no-path-by-openat2" in sys.argv else flags
            has_mode = flags & os.O_CREAT or flags & os.O_TMPFILE == os.O_TMPFILE
            resolve = pick(0, 0, 4, 8, 12, 16)
            how = struct.pack("3Q", flags, mode() if has_mode else 0, resolve)
            return folder(), path() if resolve in (0, 8) else self.relative().encode(), how, 24
        node = pick(stat.S_IFIFO, stat.S_IFREG, stat.S_IFSOCK) | mode()
        at = pick(0, 0, NOFOLLOW, EMPTY_PATH)
        subject = folder(), b"" if at == EMPTY_PATH else path()
        return {
            "open": pick((path(), self.flags(), mode()), (self.followed(), os.O_RDWR | os.O_NONBLOCK, 0)),
            "openat": (folder(), path(), self.flags(), mode()),
            "truncate": (self.followed(), pick(0, 3, 100, -1)),
            "mkdir": (path(), mode()),
            "mkdirat": (folder(), path(), mode()),
            "mknod": (path(), node, 0),
            "mknodat": (folder(), path(), node, 0),
            "rmdir": (path(),),
            "unlink": (path(),),
            "unlinkat": (folder(), path(), pick(0, 0, REMOVEDIR)),
            "rename": (path(), path()),
            "renameat": (folder(), path(), folder(), path()),
            "renameat2": (folder(), path(), folder(), path(), pick(0, 1, 2, 2, 3)),
            "link": (path(), path()),
            "linkat": (*pick((folder(), path()), (AT_FDCWD, self.followed())), folder(), path(), FOLLOW),
            "symlink": (self.relative().encode(), path()),
            "symlinkat": (self.relative().encode(), folder(), path()),
            "chmod": (self.followed(), mode()),
            "fchmod": (self.file(), mode()),
            "fchmodat": (folder(), path(), mode()),
            "fchmodat2": (*subject, mode(), at),
            "chown": (self.followed(), *self.owner()),
            "lchown": (path(), *self.owner()),
            "fchown": (self.file(), *self.owner()),
            "fchownat": (*subject, *self.owner(), at),
            "utime": (path(), self.times("2q")),
            "utimes": (path(), self.times("q8xq8x")),
            "futimesat": (folder(), path(), self.times("q8xq8x")),
            "utimensat": pick(
                (*subject, self.times("q8xq8x"), at), (self.file(), 0, self.times("q8xq8x"), 0)
            ),
            "setxattr": (path(), *self.attribute()),
            "lsetxattr": (path(), *self.attribute()),
            "fsetxattr": (self.file(), *self.attribute()),
            "removexattr": (path(), self.attribute()[0]),
            "lremovexattr": (path(), self.attribute()[0]),
            "fremovexattr": (self.file(), self.attribute()[0]),
            "access": (self.followed(), pick(2, 6, 7)),
            "faccessat": (folder(), path(), pick(2, 6, 7)),
            "faccessat2": (*subject, pick(2, 6, 7), at),
            "creat": (pick(b"made", b"a/made", b"made/"), mode()),  # it cannot be told not to wait for a FIFO
        }[name]

    def call(self, name, arguments):
        words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
        result = libc.syscall(ctypes.c_long(self.numbers[name]), *words)
        if result < 0:
            return errno.errorcode[ctypes.get_errno()]
        return self.opened(result) if name.startswith(("open", "creat")) else "ok"

    def opened(self, file):
        flags = fcntl.fcntl(file, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK)
        mode = os.fstat(file).st_mode
        if stat.S_ISREG(mode) and flags & os.O_ACCMODE:
            os.write(file, b"%d," % len(self.log))
        self.files.append(file)
        return f"ok {stat.filemode(mode)} {flags} {os.get_inheritable(file)}"

    def bind(self):
        path = self.relative()
        with socket.socket(socket.AF_UNIX) as server:
            try:
                server.bind(path)
            except OSError as error:
                return path, errno.errorcode[error.errno]
        return path, "ok"

    def shown(self, arguments):
        """The paths, without what differs between twins."""
        texts = (
            os.fsdecode(each).replace(self.top, "TOP")
            for each in arguments
            if isinstance(each, bytes) and b"\0" not in each
        )
        return [text.rstrip("0123456789") if text.startswith("/proc/self/fd/") else text for text in texts]

    def drop_old_files(self):
        """One that has lost its name and is not open for writing is still on the read-only mount."""
        for file in list(self.files):
            is_nameless = os.readlink(f"/proc/self/fd/{file}").endswith(" (deleted)")
            is_written = fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE and stat.S_ISREG(
                os.fstat(file).st_mode
            )
            if len(self.files) > 5 or (is_nameless and not is_written):
                self.files.remove(file)
                os.close(file)

    def play(self, number, count):
        libc.unshare(CLONE_FS)
        self.top = os.path.abspath(f"{number}" + "/_" * 12)  # so deep that no `..` leaves it
        os.makedirs(self.top)
        os.chdir(self.top)
        names = [name for name in self.numbers if not name.startswith("exec")]
        names += ["mkdirat", "openat", "unlinkat", "renameat2"] * 3
        for _ in range(count):
            if self.chance.random() < 0.03:
                os.umask(self.pick(0, 0o022, 0o077, 0o027))
            if (name := self.chance.choice(names)) == "bind":
                self.log.append((name, *self.bind()))
            else:
                arguments = self.arguments(name)
                self.log.append((name, self.shown(arguments), self.call(name, arguments)))
            self.drop_old_files()


def tree():
    found = {}
    for folder, folders, files in os.walk("."):
        for path in (f"{folder}/{name}" for name in folders + files):
            status = os.lstat(path)
            content = os.readlink(path) if stat.S_ISLNK(status.st_mode) else None
            if stat.S_ISREG(status.st_mode):
                with open(path, encoding="latin-1") as file:
                    content = file.read()
            attributes = sorted(os.listxattr(path, follow_symlinks=False))
            set_time = status.st_mtime if status.st_mtime < 2000 else None
            found[path] = stat.filemode(status.st_mode), status.st_nlink, content, attributes, set_time
    return found


def main(seed, count, numbers):
    libc.capset(
        struct.pack("Ii", 0x20080522, 0), bytes(24)
    )  # root outside then has the rights of root inside
    os.umask(0o022)
    players = [Player(f"{seed}/{number}", json.loads(numbers)) for number in range(THREADS)]
    threads = [threading.Thread(target=each.play, args=(at, int(count))) for at, each in enumerate(players)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    print(json.dumps({"logs": [each.log for each in players], "tree": tree()}))


if __name__ == "__main__":
    main(*sys.argv[1:4])
