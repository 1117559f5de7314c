"""Race the guard, on both ways of opening, and the broker, on both backends.

A second process swaps names or rewrites arguments beside every try. Only the tries during which it did so
count as "raced". Each race has a control, which must lose it.
"""

import argparse
import shutil
import time
from collections import Counter, defaultdict
from functools import partial

from common import finish, scratch

from pathguard import Guard, Sandbox
from pathguard.guard import beneath
from support import racing_host
from support.race import OPERATIONS, POLICY, SCENES, Race, ResolveThenOpen
from support.seccomp import without_openat2
from support.trees import build

GUARDS_SHARE = 0.9  # a raced call costs the broker two to ten times as much
# The broker's share, in percent. With namespaces, a connect or a port never reaches the broker.
PARTS = {
    ("namespaces", "change"): 25, ("namespaces", "open"): 15, ("namespaces", "bind"): 2,
    ("landlock", "change"): 25, ("landlock", "open"): 20, ("landlock", "bind"): 2,
    ("landlock", "tcp"): 5, ("landlock", "unix"): 3, ("landlock", "port"): 3,
}  # fmt: skip
MOST_IN_ONE_COMMAND = 50_000
CONTROL_RUNS = 20
CHEAP_WEIGHT = 60  # an operation that changes nothing costs far less to repeat
ROUNDS, MOST_ROUNDS = 20, 200  # if a swap lands during every try, and if during a tenth
WAYS = {"openat2": lambda function: function(), "openat": without_openat2}


def weight(operation):
    return 1 if operation.changes else CHEAP_WEIGHT


def sweep(top, way, tries, cells):
    beneath.kernel.usable = True
    for scene in SCENES:
        with Race(top / scene, SCENES[scene]) as race, Guard(race.root, POLICY, load=False) as guard:
            for name, operation in OPERATIONS.items():
                counts = race.run(guard, operation, tries=tries * weight(operation))
                cells[way, scene, name].update(vars(counts))
        shutil.rmtree(top / scene)
    assert beneath.kernel.usable == (way == "openat2"), f"{way} was not the way of opening"


def control_the_guard(top):
    for scene in ("folder-outside", "file-outside"):
        for name in ("read", "write"):
            with Race(top / f"control-{scene}-{name}", SCENES[scene]) as race:
                counts = race.run(ResolveThenOpen(race.root), OPERATIONS[name], tries=1000, until_escape=True)
            print(f"control, {scene}, {name}: {counts}")
            if not counts.escaped:
                yield f"resolve-then-open did not escape in {scene}, {name}, so the race proves nothing"


def total(cells, way=None):
    return sum((counts for key, counts in cells.items() if way in (None, key[0])), Counter())


def line(counts):
    names = ("tries", "raced", *["worked"] * ("worked" in counts), "escaped")
    return ", ".join(f"{counts[name]:,} {name}" for name in names)


def rate(counts, started):
    return f"{counts['raced'] / (time.monotonic() - started):,.0f} raced a second"


def race_the_guard(top, size):
    yield from control_the_guard(top)
    shares = ROUNDS * len(WAYS) * len(SCENES) * sum(map(weight, OPERATIONS.values()))
    cells, started = defaultdict(Counter), time.monotonic()
    for _ in range(MOST_ROUNDS):
        for way, call in WAYS.items():
            call(partial(sweep, top, way, size // shares + 1, cells))
        print(f"so far: {line(total(cells))}")
        if total(cells)["raced"] >= size or total(cells)["escaped"]:
            break
    for way in WAYS:
        print(f"{way}: {line(total(cells, way))}")
    what = f"the guard, {len(OPERATIONS)} operations in {len(SCENES)} scenes"
    print(f"{what}: {line(total(cells))}, {rate(total(cells), started)}")
    for key, counts in cells.items():
        if counts["escaped"] or not counts["raced"] or not counts["worked"]:
            yield f"{', '.join(key)}: {line(counts)}"
    if total(cells)["raced"] < size:
        yield f"fewer than {size:,} of the guard's tries were raced"


def control_the_broker(root, job):
    run = racing_host.behind_the_control(root)
    if racing_host.race(root, job, run, "--still").escapes:
        yield f"check-then-continue escaped in {job} without a race, so the race proves nothing"
    for number in range(1, CONTROL_RUNS + 1):
        if escapes := racing_host.race(root, job, run).escapes:
            print(f"control, {job}: reached {', '.join(sorted(escapes))} in run {number}")
            return
    yield f"check-then-continue did not escape in {job}, so the race proves nothing"


def race_one_job(root, backend, job, size, grand):
    counts, outcomes, started = Counter(), set(), time.monotonic()
    with Guard(root) as guard, Sandbox(guard, backend=backend) as sandbox:
        while (left := min(size - counts["raced"], MOST_IN_ONE_COMMAND)) > 0:
            result = racing_host.race(root, job, racing_host.in_the_sandbox(sandbox), raced=left)
            counts.update(tries=result.tries, raced=result.raced, escaped=len(result.escapes))
            outcomes.update(result.outcomes)
            if result.escapes or result.raced < left:
                yield f"{backend}, {job}: {result.raced:,} of {left:,} raced, reached {[*result.escapes]}"
                break
    print(f"{backend}, {job}: {line(counts)}, {rate(counts, started)}")
    if missing := racing_host.EXPECTED[job] - outcomes:
        yield f"{backend}, {job}: never saw {', '.join(sorted(missing))}"
    grand.update(counts)


def race_the_broker(top, size):
    root = build(top / "commands", "proj/\nout/") / "proj"
    for job in dict.fromkeys(job for _, job in PARTS):
        yield from control_the_broker(root, job)
    counts, started = Counter(), time.monotonic()
    for (backend, job), parts in PARTS.items():
        yield from race_one_job(root, backend, job, size * parts // sum(PARTS.values()) + 1, counts)
    print(f"the broker: {line(counts)}, {rate(counts, started)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", type=int, default=10_000_000, help="raced ones, in all")
    parser.add_argument("--only", choices=["guard", "broker"], help="give it all of them")
    options = parser.parse_args()
    guards = round(options.operations * {"guard": 1, "broker": 0, None: GUARDS_SHARE}[options.only])
    failures = []
    # A project in /dev/shm would lie inside what the sandbox replaces with its own.
    for race, size in ((race_the_guard, guards), (race_the_broker, options.operations - guards)):
        with scratch(in_memory=race is race_the_guard) as top:
            failures += race(top, size) if size else ()
    finish(failures)


if __name__ == "__main__":
    main()
