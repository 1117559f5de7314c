"""Time and peak memory at a usual size and at ten times that. Growth in proportion is a ratio of 10."""

import itertools
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import compare, machine, print_ratios
from sandboxes import scratch_home

from pathguard import Guard, Policy, Sandbox, Tools

_NUMBERS = itertools.count()


def call(root: Path, name: str, **arguments) -> None:
    with Guard(root) as guard:
        result = Tools(guard).call(name, arguments)
    assert not result.is_error, result


def fill(folder: Path, count: int, name: str = "{}.txt") -> None:
    for number in range(count):
        path = folder / str(number // 20) / name.format(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"line {number}\n" * 20)


def edit(root: Path, lines: int) -> Callable:
    (root / "f").write_text("".join(f"line {number}\n" for number in range(lines)))
    edits = [
        {"oldText": "line 1\n", "newText": "first\n"},
        {"oldText": f"line {lines - 1}\n", "newText": "last\n"},
    ]
    return partial(call, root, "edit_file", path="f", edits=edits, dryRun=True)


def patch(root: Path, files: int) -> Callable:
    def apply() -> None:
        folder = next(_NUMBERS)
        parts = "".join(f"*** Add File: {folder}/{number}\n+text\n" for number in range(files))
        call(root, "apply_patch", patch=f"*** Begin Patch\n{parts}*** End Patch")

    return apply


def grep(root: Path, files: int) -> Callable:
    fill(root, files)
    return partial(call, root, "grep", pattern=r"\w{40}")


def copy_and_remove(root: Path, files: int) -> Callable:
    fill(root / "tree", files)

    def work() -> None:
        with Guard(root) as guard:
            guard.copy("tree", "copy")
            guard.rmtree("copy")

    return work


def rules(root: Path, count: int) -> Callable:
    policy = Policy(deny=[f"**/private{number}/*.key" for number in range(count)])

    def work() -> None:
        with Guard(root, policy) as guard:
            assert not guard.check(f"a/private{count - 1}/b.key")

    return work


def masks(root: Path, count: int) -> Callable:
    fill(root, count, ".env.{}")

    def work() -> None:
        with Guard(root) as guard, Sandbox(guard) as sandbox:
            assert sandbox.run(["true"]).returncode == 0

    return work


WORK = {
    "edit, 50,000 lines": (edit, 50_000),
    "patch, 30 files": (patch, 30),
    "grep, 1,000 files": (grep, 1000),
    "copy and remove, 500 files": (copy_and_remove, 500),
    "100 rules": (rules, 100),
    "300 denied files": (masks, 300),
}


def seconds(work: Callable) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peak_bytes(work: Callable) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    columns, growth = {}, {}
    with scratch_home() as home:
        for title, (prepare, size) in WORK.items():
            sizes = {}
            for name, factor in (("usual", 1), ("ten times", 10)):
                (root := home / str(next(_NUMBERS))).mkdir()
                sizes[name] = prepare(root, size * factor)
            columns[title] = compare({name: partial(seconds, work) for name, work in sizes.items()}, rounds=3)
            growth[title] = peak_bytes(sizes["ten times"]) / peak_bytes(sizes["usual"])
    print(f"{machine()}\n")
    print_ratios(columns, baseline="usual")
    print(
        "\nGrowth of Python's peak memory:",
        "; ".join(f"{title}: {ratio:.1f}x" for title, ratio in growth.items()),
    )


if __name__ == "__main__":
    main()
