"""Kill a process at random moments of a run of journaled changes, and check that nothing is lost.

After each SIGKILL the project must be as it was after a whole number of changes, with every change
that was reported done among them. The journal must list just those, and be able to undo them.
"""

import argparse
import io
import os
import random
import signal
import time
import traceback
from collections import Counter
from contextlib import contextmanager, redirect_stderr
from itertools import pairwise

from common import finish, scratch

from pathguard import Guard, Journal, Tools
from support.project import edits, patch
from support.trees import build, snapshot

JOURNAL_SIZE = "16M"  # small, so that kills meet its pruning too, and it fits in a container's /dev/shm
TREE = "a = A\nb = B\ngone = G\nd/f = F\nd/e/g = G\nd/l -> f"
LARGE = "".join(f"line {number}\n" for number in range(20_000))
PATCH = patch(
    *("*** Update File: a", "*** Move to: new/a", "@@", "-A1", "+A2"),
    *("*** Update File: b", "@@", "-B", "+B2"),
    *("*** Delete File: gone", "*** Add File: added", "+N"),
)
CHANGES = [
    ("write_file", {"path": "a", "content": "A1"}),
    ("write_file", {"path": "deep/er/large", "content": LARGE}),
    ("edit_file", {"path": "deep/er/large", "edits": edits("line 12345\n", "changed\n")}),
    ("apply_patch", {"patch": PATCH}),
    ("copy_file", {"source": "d", "destination": "copies/d"}),
    ("move_file", {"source": "d/e", "destination": "moved"}),
    ("create_directory", {"path": "x/y/z"}),
    ("delete_file", {"path": "d", "recursive": True}),
    ("undo", None),
]


@contextmanager
def opened(root):
    with Guard(root) as guard, Journal(guard, max_size=JOURNAL_SIZE) as journal:
        yield Tools(guard, journal=journal), journal


def work(root, report):
    """Reports once when it is ready, and once after each change."""
    with opened(root) as (tools, journal):
        report()
        for name, arguments in CHANGES:
            if name == "undo":
                journal.undo()
            else:
                result = tools.call(name, arguments)
                assert not result.is_error, result.text
            report()


def kill_during(root, change, delay):
    """Kill a worker `delay` seconds after it starts that change. Returns how many it reported done."""
    incoming, outgoing = os.pipe()
    if not (child := os.fork()):
        try:
            work(root, lambda: os.write(outgoing, b"."))
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(outgoing)
    with open(incoming, "rb") as pipe:
        reports = pipe.read(change + 1)
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL), "the worker failed"
        return len(reports + pipe.read()) - 1


def recover(root, states, done, last, started):
    """Check the project and put it back. Returns what became of the change, and the journal's last id."""
    was_touched = snapshot(root) != states[done]
    with redirect_stderr(io.StringIO()), opened(root) as (_, journal):  # each recovery gives a notice
        entries = journal.log(after=last)
        assert len(entries) in (done, done + 1), f"{done} changes were done, and the journal has {entries}"
        found, wanted = snapshot(root), states[len(entries)]
        wrong = [name for name in found | wanted if found.get(name) != wanted.get(name)]
        assert not wrong, f"with {done} changes done and {len(entries)} recorded, these differ: {wrong}"
        if entries:
            journal.undo(since=started)
        assert snapshot(root) == states[0], f"undoing {len(entries)} changes did not restore the project"
        last = journal.log(limit=1)[-1].id
    return "kept" if len(entries) > done else "rolled back" if was_touched else "not begun", last


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", type=int, nargs="?", default=1000)
    size = parser.parse_args().kills
    outcomes, victims, failures = Counter(), Counter(), []
    with scratch() as top:
        root = build(top / "proj", TREE)
        (root / "d/e").chmod(0o710)
        states, moments = [], []
        work(root, lambda: (states.append(snapshot(root)), moments.append(time.monotonic())))
        _, last = recover(root, states, len(CHANGES), 0, 0)
        spans = [later - earlier for earlier, later in pairwise(moments)]
        for _ in range(10 * size):
            change, started = random.randrange(len(CHANGES)), time.time()
            done = kill_during(root, change, random.uniform(0, spans[change]))
            spans[change] *= 0.7 if done > change else 1.15  # follows the machine's load
            try:
                outcome, last = recover(root, states, done, last, started)
            except AssertionError as error:
                failures.append(str(error))
                break
            if done < len(CHANGES):  # otherwise it came too late to count
                outcomes[outcome] += 1
                victims[CHANGES[done][0]] += 1
            if outcomes.total() == size:
                break
        else:
            failures.append("too few kills came in time")
    print(f"{outcomes.total():,} kills")
    for counts in (victims, outcomes):
        print("  " + ", ".join(f"{count:,} {name}" for name, count in counts.most_common()))
    if size >= 100 and not outcomes["rolled back"]:
        failures.append("no kill left a change half done")
    finish(failures)


if __name__ == "__main__":
    main()
