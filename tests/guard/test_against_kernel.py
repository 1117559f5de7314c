"""On twin trees, the guard does what plain `os` does when a path lands inside, and refuses when it does not.

The deliberate differences are listed in docs/library.md, and built into the plain operations here.
"""

import ctypes
import errno
import os
import shutil
import stat
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from pathguard import Denied, Guard
from pathguard.guard import beneath
from support.seccomp import without_openat2
from support.trees import build, snapshot
from support.twins import Plan, land

SEEDS = range(int(os.environ.get("PATHGUARD_KERNEL_SEEDS", "6")))
PATHS_PER_TREE = 25


@dataclass
class Operation:
    guarded: Callable
    plain: Callable
    follow: bool = True  # whether a link at the end of a path is followed
    changes: bool = False
    unlinks: bool = False  # whether it takes a name away, which a root refuses
    paths: int = 1
    whole: bool = True  # false where `shutil` stands in, which has its own errors and can stop halfway


def facts(status):
    return stat.filemode(status.st_mode), status.st_size if stat.S_ISREG(status.st_mode) else None


def use(opener, path, mode):
    with opener(path, mode) as file:
        return file.read() if mode == "rb" else file.write(b"new")


def opened(mode):
    return Operation(
        lambda guard, path: use(guard.open, path, mode),
        lambda path: use(open, path, mode),
        follow=mode != "xb",
        changes=mode != "rb",
    )


def entries(listing):
    return sorted((entry.name, entry.is_symlink(), entry.is_dir(follow_symlinks=False)) for entry in listing)


def levels(walk, top):
    return sorted((folder.removeprefix(top).strip("/"), sorted(a), sorted(b)) for folder, a, b in walk)


def fail(number):
    raise OSError(number, os.strerror(number))


def plain_exists(path):
    """As pathlib, which does not take a folder that may not be searched for an empty one."""
    if outcome(os.stat, path) == ("failed", "EACCES"):
        fail(errno.EACCES)
    return os.path.exists(path)


def cannot_be_judged(path):
    errors = []
    if os.path.isdir(path) and not os.path.islink(path):
        list(os.walk(path, onerror=errors.append))
    return bool(errors)


def plain_walk(path):
    os.listdir(path)
    root = path[: path.index("/2/T/")] + "/2/T/proj/"
    found = []
    for folder, folders, files in os.walk(path):
        landings = {name: land(os.path.join(folder, name), follow=True) for name in folders}
        out = [name for name in folders if not f"{landings[name].place}/".startswith(root)]
        found.append((folder, [name for name in folders if name not in out], files + out))
    return levels(found, path)


def plain_write(path):
    if os.path.isfile(path) and not os.access(os.path.dirname(os.path.realpath(path)), os.W_OK):
        fail(errno.EACCES)
    use(open, path, "wb")


def plain_rename(source, destination):
    at_cwd, no_replace = -100, 1
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.renameat2(at_cwd, os.fsencode(source), at_cwd, os.fsencode(destination), no_replace):
        fail(ctypes.get_errno())


def plain_rmtree(path):
    if os.path.islink(path):
        os.remove(path)
    elif os.path.basename(path.rstrip("/")) in (".", "..") or os.path.islink(path.rstrip("/")):
        fail(errno.EINVAL)  # shutil would empty the folder, and only then fail
    else:
        shutil.rmtree(path)


def plain_copy(source, destination):
    is_folder = stat.S_ISDIR(os.stat(source).st_mode)
    try:
        os.stat(destination)
    except FileNotFoundError:
        pass
    else:
        fail(errno.EEXIST)
    if not is_folder:
        shutil.copy(source, destination)
        return
    # Let the kernel find the folder that a dangling link would be made in.
    while os.path.islink(destination := destination.rstrip("/")):
        destination = os.path.join(os.path.dirname(destination), os.readlink(destination))
    if Path(destination).resolve().is_relative_to(Path(source).resolve()):
        fail(errno.EINVAL)
    os.stat(os.path.dirname(destination))
    shutil.copytree(source, destination, symlinks=True)


OPERATIONS = {
    "read_bytes": Operation(Guard.read_bytes, lambda path: use(open, path, "rb")),
    **{f"open-{mode}": opened(mode) for mode in ("rb", "r+b", "ab", "wb", "xb")},
    "stat": Operation(lambda guard, path: facts(guard.stat(path)), lambda path: facts(os.stat(path))),
    "lstat": Operation(
        lambda guard, path: facts(guard.lstat(path)), lambda path: facts(os.lstat(path)), False
    ),
    "exists": Operation(Guard.exists, plain_exists),
    "readlink": Operation(Guard.readlink, os.readlink, follow=False),
    "listdir": Operation(
        lambda guard, path: sorted(guard.listdir(path)), lambda path: sorted(os.listdir(path))
    ),
    "scandir": Operation(
        lambda guard, path: entries(guard.scandir(path)), lambda path: entries(os.scandir(path))
    ),
    "walk": Operation(lambda guard, path: levels(guard.walk(path), path), plain_walk),
    "write_bytes": Operation(
        lambda guard, path: guard.write_bytes(path, b"new") and None, plain_write, changes=True
    ),
    "chmod": Operation(
        lambda guard, path: guard.chmod(path, 0o750), lambda path: os.chmod(path, 0o750), changes=True
    ),
    "mkdir": Operation(Guard.mkdir, os.mkdir, follow=False, changes=True),
    "symlink": Operation(
        lambda guard, path: guard.symlink(path, target="a"),
        lambda path: os.symlink("a", path),
        follow=False,
        changes=True,
    ),
    "remove": Operation(Guard.remove, os.remove, follow=False, changes=True, unlinks=True),
    "rmdir": Operation(Guard.rmdir, os.rmdir, follow=False, changes=True, unlinks=True),
    "rmtree": Operation(Guard.rmtree, plain_rmtree, follow=False, changes=True, unlinks=True, whole=False),
    "rename": Operation(Guard.rename, plain_rename, follow=False, changes=True, unlinks=True, paths=2),
    "replace": Operation(
        lambda guard, *paths: guard.rename(*paths, overwrite=True),
        os.rename,
        follow=False,
        changes=True,
        unlinks=True,
        paths=2,
    ),
    "copy": Operation(Guard.copy, plain_copy, changes=True, paths=2, whole=False),
}


def outcome(function, *arguments):
    try:
        return "worked", function(*arguments)
    except Denied:
        return "denied", None
    except OSError as error:
        return "failed", errno.errorcode.get(error.errno)


class Twins:
    """One tree for the guard and the same tree for plain `os`."""

    def __init__(self, base, plan):
        self.guarded, self.plain = f"{base}/1/T", f"{base}/2/T"
        self.root = f"{self.plain}/proj"
        for tree in (self.guarded, self.plain):
            plan.build(Path(tree))

    def inside(self, place):
        return f"{place}/".startswith(f"{self.root}/")

    def absolute(self, path):
        return os.path.join(self.root, path.replace("{T}", self.plain))

    def must_refuse(self, path, operation, is_replaced):
        follow = operation.follow or (path.endswith("/") and not operation.changes)
        landing = land(self.absolute(path), follow=follow)
        if not all(map(self.inside, [landing.place, landing.stuck_in or self.root])):
            return True
        return operation.unlinks and is_replaced and landing.place == self.root

    def tree(self, base):
        return {name: (mode, self.neutral(content)) for name, (mode, content) in snapshot(base).items()}

    def neutral(self, value):
        if isinstance(value, str):
            return value.replace(self.guarded, "{T}").replace(self.plain, "{T}")
        return value


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_guard_agrees_with_the_kernel(tmp_path, name):
    operation = OPERATIONS[name]
    seen = Counter()
    for seed in SEEDS:
        plan = Plan(f"{name} {seed}")
        twins = Twins(tmp_path.resolve() / str(seed), plan)
        tree = twins.tree(twins.plain)
        with Guard(f"{twins.guarded}/proj", load=False) as guard:
            for _ in range(PATHS_PER_TREE):
                paths = [plan.path() for _ in range(operation.paths)]
                if operation.paths == 2 and plan.random.random() < 0.5:
                    paths[1] = plan.random.choice(("", "a/", "b/")) + f"new{seen.total()}"
                if operation.unlinks and operation.paths == 2 and cannot_be_judged(twins.absolute(paths[0])):
                    continue
                if any(map(twins.must_refuse, paths, [operation] * 2, [True, name == "replace"])):
                    expected = "denied", None
                else:
                    expected = outcome(operation.plain, *map(twins.absolute, paths))
                given = [path.replace("{T}", twins.guarded) for path in paths]
                kind, value = outcome(operation.guarded, guard, *given)
                case = f"seed {seed}: {name}{paths} in\n{plan.text}\n{plan.modes}"
                if not operation.whole and expected[0] == "failed":
                    if twins.tree(twins.plain) != tree:
                        tree = twins.tree(twins.guarded)
                        break
                    assert kind == "failed", case
                    continue
                assert (kind, twins.neutral(value)) == (expected[0], twins.neutral(expected[1])), case
                seen[kind] += 1
                if operation.changes and kind == "worked":
                    tree = twins.tree(twins.plain)
                    assert twins.tree(twins.guarded) == tree, case
        assert twins.tree(twins.guarded) == tree, f"seed {seed}: a failed {name} changed the tree"
    print(name, dict(seen))
    assert seen["worked"] and seen["denied"]


def test_each_way_of_opening_is_really_taken(tmp_path, opening):
    with Guard(build(tmp_path, "d/f = text"), load=False) as guard:
        assert guard.read_text("d/f") == "text"
    assert beneath.kernel.usable == (opening == "openat2")


@pytest.mark.parametrize("error", [errno.ENOSYS, errno.EPERM], ids=errno.errorcode.get)
def test_openat2_may_start_failing_at_any_time(tmp_path, error):
    build(tmp_path, "proj/d/f = text\nproj/l -> ../s\ns = outside")
    with Guard(tmp_path / "proj", load=False) as guard:
        assert guard.read_text("d/f") == "text"
        assert without_openat2(lambda: guard.read_text("d/f"), error) == "text"
        assert not beneath.kernel.usable
        with pytest.raises(Denied):
            guard.read_text("l")
