"""Read 4 KiB files unguarded, by resolve-then-open and through the guard, side by side."""

import argparse
import os
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import compare, machine, per_call, print_ratios

from pathguard import Guard, Policy
from pathguard.guard import beneath

DEPTHS = (1, 4, 16)  # components in a path, the file's own name included
CONTENT = bytes(4096)
UNGUARDED, RESOLVED, GUARDED = "unguarded pathlib", "resolve-then-open", "guard"

# Rules of the usual shapes, none of which matches a file that is read.
SHAPES = ("secret{}.txt", "*.key{}", "/private{}/", "conf{}/**/*.pem", "token{}-*")
RULES = [SHAPES[number % len(SHAPES)].format(number) for number in range(1000)]


def make_files(root: Path, depth: int, count: int) -> tuple[list[str], list[str]]:
    """Paths to distinct files, ten to a folder, and paths to the same files that start with a link."""
    plain, linked = [], []
    for number in range(count):
        folders = [f"package{number // 10}", *(f"level{level}" for level in range(depth))][: depth - 1]
        parts = [*folders, f"module{number}.py"]
        path = root.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(CONTENT)
        link = root / f"to-{parts[0]}"
        if not link.is_symlink():
            link.symlink_to(parts[0])
        plain.append("/".join(parts))
        linked.append(f"to-{plain[-1]}")
    return plain, linked


def measure(root: Path, depth: int, *, files: int, rounds: int) -> dict[str, float]:
    plain, linked = make_files(root, depth, files)

    def unguarded(path):
        return (root / path).read_bytes()

    def resolve_then_open(path):
        resolved = (root / path).resolve()
        if not resolved.is_relative_to(root):
            raise PermissionError(path)
        return resolved.read_bytes()

    def system_calls(path):
        descriptor = beneath.kernel.openat2(folder, path.encode(), beneath.READ)
        os.read(descriptor, os.fstat(descriptor).st_size + 1)
        os.close(descriptor)

    def guarded(paths, policy=None, *, openat2=True):
        # A new guard for each pass, so that it has seen none of the paths before.
        with ExitStack() as stack:
            guard = stack.enter_context(Guard(root, policy, load=False))
            assert guard.read_bytes(paths[0]) == CONTENT
            stack.callback(setattr, beneath.kernel, "usable", beneath.kernel.usable)
            beneath.kernel.usable &= openat2
            return per_call(guard.read_bytes, paths[1:])

    contenders = {
        UNGUARDED: partial(per_call, unguarded, plain),
        RESOLVED: partial(per_call, resolve_then_open, plain),
        GUARDED: partial(guarded, plain),
        "guard, openat fallback": partial(guarded, plain, openat2=False),
        "guard, through a link": partial(guarded, linked),
        "guard, 1,000 rules": partial(guarded, plain, Policy(deny=RULES)),
    }
    with beneath.Owned(os.open(root, beneath.SEARCH)) as folder:
        if beneath.kernel.usable and not beneath.kernel.is_filtered(folder):
            contenders["the guard's system calls alone"] = partial(per_call, system_calls, plain)
        return compare(contenders, rounds=rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=2000, help="distinct files at each depth")
    parser.add_argument("--rounds", type=int, default=21, help="passes over them")
    options = parser.parse_args()

    columns = {}
    for depth in DEPTHS:
        with tempfile.TemporaryDirectory() as scratch:
            columns[f"depth {depth}"] = measure(Path(scratch).resolve(), depth, **vars(options))

    print(machine())
    print(f"CPU time for one read: the median of {options.rounds} passes over {options.files:,} files.")
    if not beneath.kernel.usable:
        print("openat2 is not available here, so every guard row shows the fallback.")
    print()
    print_ratios(columns, baseline=UNGUARDED)


if __name__ == "__main__":
    main()
