"""Race every operation in every scene, on both ways of opening.

The swapper runs beside every try. Only those during which a swap landed count as "raced".
"""

import argparse
import shutil
from collections import Counter, defaultdict
from functools import partial

from common import finish, scratch

from pathguard import Guard
from pathguard.guard import beneath
from support.race import OPERATIONS, POLICY, SCENES, Race, ResolveThenOpen
from support.seccomp import without_openat2

CHEAP_WEIGHT = 15  # an operation that changes nothing costs far less to repeat
ROUNDS, MOST_ROUNDS = 5, 50  # if a swap lands during every try, and if during a tenth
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


def control(top):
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
    return ", ".join(f"{counts[name]:,} {name}" for name in ("tries", "raced", "worked", "escaped"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operations", type=int, nargs="?", default=1_000_000)
    size = parser.parse_args().operations
    shares = ROUNDS * len(WAYS) * len(SCENES) * sum(map(weight, OPERATIONS.values()))
    cells = defaultdict(Counter)
    with scratch() as top:
        failures = list(control(top))
        for _ in range(MOST_ROUNDS):
            for way, call in WAYS.items():
                call(partial(sweep, top, way, size // shares + 1, cells))
            print(f"so far: {line(total(cells))}")
            if total(cells)["raced"] >= size or total(cells)["escaped"]:
                break
    for way in WAYS:
        print(f"{way}: {line(total(cells, way))}")
    print(f"{len(OPERATIONS)} operations in {len(SCENES)} scenes: {line(total(cells))}")
    for key, counts in cells.items():
        if counts["escaped"] or not counts["raced"] or not counts["worked"]:
            failures.append(f"{', '.join(key)}: {line(counts)}")
    if total(cells)["raced"] < size:
        failures.append(f"fewer than {size:,} tries were raced")
    finish(failures)


if __name__ == "__main__":
    main()
