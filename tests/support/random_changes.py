"""A program that makes seeded random changes below its working directory. Usage: SEED COUNT.

It has every way that we know to alter a file's bytes, among them those that reach a file after it has lost
its name. It needs only the standard library, so that it runs in the sandbox.
"""

import ctypes
import mmap
import os
import random
import shutil
import stat
import sys
import time
from contextlib import suppress

NAMES = ["a", "b", "c", "d"]
SIZES = [0, 10, 10, 5000, 300_000]  # the last is kept beside the database
AT_FDCWD, RENAME_EXCHANGE, PUNCH_HOLE = -100, 2, 3
libc = ctypes.CDLL(None)


class Changer:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.held = []  # descriptors, whose files may since have been moved or removed

    def data(self):
        return self.chance.randbytes(self.chance.choice(SIZES))

    def any_name(self):
        return "/".join(self.chance.choices(NAMES, k=self.chance.choice([1, 1, 2, 2, 3])))

    def existing(self, is_wanted=lambda mode: True):
        found = [f"{top}/{name}" for top, folders, files in os.walk(".") for name in folders + files]
        return self.chance.choice(sorted(path for path in found if is_wanted(os.lstat(path).st_mode)))

    def new_name(self):
        return f"{self.chance.choice(['.', self.existing(stat.S_ISDIR)])}/{self.chance.choice(NAMES)}"

    def hold(self, path, flags):
        self.held.append(os.open(path, flags | os.O_NONBLOCK))
        return self.held[-1]

    def file(self, flags=os.O_RDWR):
        return self.hold(self.existing(stat.S_ISREG), flags)

    def do_create(self):
        os.write(self.hold(self.new_name(), os.O_WRONLY | os.O_CREAT | os.O_EXCL), self.data())

    do_create_too = do_create

    def do_overwrite(self):
        os.write(self.file(os.O_WRONLY | os.O_TRUNC), self.data())

    def do_append(self):
        os.write(self.file(os.O_WRONLY | os.O_APPEND), self.data())

    def do_truncate(self):
        os.truncate(self.existing(stat.S_ISREG), self.chance.choice(SIZES))

    def do_truncate_by_opening_to_read(self):
        self.file(os.O_RDONLY | os.O_TRUNC)

    def do_map(self):
        with mmap.mmap(self.file(), 0) as mapped:
            mapped[0] ^= 0xFF

    def do_punch_hole(self):
        libc.fallocate(self.file(), PUNCH_HOLE, ctypes.c_long(0), ctypes.c_long(4096))

    def do_copy_range(self):
        os.copy_file_range(self.file(os.O_RDONLY), self.file(), 100)

    def do_write_through_a_link(self):
        os.write(self.hold(self.existing(stat.S_ISLNK), os.O_WRONLY | os.O_CREAT), b"through")

    def do_write_to_a_held_file(self):
        os.pwrite(self.chance.choice(self.held), b"held", 1)

    def do_open_a_held_file_again(self):
        os.pwrite(self.hold(f"/proc/self/fd/{self.chance.choice(self.held)}", os.O_WRONLY), b"again", 2)

    def do_remove_and_write(self):
        path = self.existing(stat.S_ISREG)
        pinned = self.hold(path, self.chance.choice([os.O_RDONLY, os.O_PATH, os.O_RDWR]))
        os.remove(path)
        os.pwrite(self.hold(f"/proc/self/fd/{pinned}", os.O_WRONLY), b"gone", 0)

    def do_link_remove_and_write(self):
        os.link(old := self.existing(stat.S_ISREG), new := self.new_name())
        os.remove(old)
        os.pwrite(self.hold(new, os.O_WRONLY), b"linked", 0)

    def do_link(self):
        os.link(self.existing(stat.S_ISREG), self.new_name())

    def do_name_a_nameless_file(self):
        os.write(file := self.hold(".", os.O_TMPFILE | os.O_RDWR), self.data())
        libc.linkat(AT_FDCWD, b"/proc/self/fd/%d" % file, AT_FDCWD, self.new_name().encode(), 0x400)

    def do_save_by_renaming(self):
        path = self.existing(stat.S_ISREG)
        with open(f"{path}.tmp", "xb") as file:
            file.write(self.data())
        os.rename(f"{path}.tmp", path)

    def do_move(self):
        os.rename(self.existing(), self.new_name())

    def do_move_over(self):
        os.rename(self.existing(), self.existing())

    def do_exchange(self):
        libc.renameat2(
            AT_FDCWD, self.existing().encode(), AT_FDCWD, self.existing().encode(), RENAME_EXCHANGE
        )

    def do_remove(self):
        os.remove(self.existing())

    def do_remove_tree(self):
        shutil.rmtree(self.existing(stat.S_ISDIR))

    def do_make_folders(self):
        os.makedirs(self.any_name())

    def do_symlink(self):
        os.symlink(self.any_name(), self.new_name())

    def do_fifo(self):
        os.mkfifo(self.new_name())

    def do_chmod(self):
        os.chmod(self.existing(), self.chance.choice([0o700, 0o755, 0o555, 0o750]))

    def do_chmod_file(self):
        os.fchmod(self.file(os.O_RDONLY), self.chance.choice([0o600, 0o444, 0o755]))

    def do_close(self):
        while self.held:
            os.close(self.held.pop())

    do_close_too = do_close

    def do_pause(self):
        time.sleep(self.chance.choice([0] * 7 + [0.3]))  # long enough for the broker to end a batch

    def run(self, count):
        changes = sorted(name for name in dir(self) if name.startswith("do_"))
        for _ in range(count):
            with suppress(OSError, IndexError, ValueError):
                getattr(self, self.chance.choice(changes))()


if __name__ == "__main__":
    Changer(sys.argv[1]).run(int(sys.argv[2]))
