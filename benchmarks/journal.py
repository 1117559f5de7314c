"""What the journal adds to an edit, and whether `log` slows down as the journal grows."""

import itertools
import os
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import compare, machine, print_ratios

from pathguard import Guard, Journal, Tools
from pathguard.journal.api import ledger_of


def wall(action, times):
    """Wall time, since waiting for the disk is most of the cost."""
    start = time.perf_counter()
    for _ in range(times):
        action()
    return (time.perf_counter() - start) / times


def editor(tools, path, size):
    path.write_text("count 0;\n" + "".join(f"line {number:44}\n" for number in range(size // 50)))
    numbers = itertools.count()

    def edit():
        number = next(numbers)
        edits = [{"oldText": f"count {number};", "newText": f"count {number + 1};"}]
        assert not tools.call("edit_file", {"path": path.name, "edits": edits}).is_error

    return partial(wall, edit, 40)


def edits(top):
    columns = {}
    with Guard(tempfile.mkdtemp(dir=top)) as guard, Journal(guard) as journal:
        both = {"Unjournaled": Tools(guard), "Journaled": Tools(guard, journal=journal)}
        for size in (5, 100):
            editors = {
                name: editor(tools, Path(guard.root, name), size * 1000) for name, tools in both.items()
            }
            columns[f"Edit {size} kB"] = compare(editors, rounds=9)
    print_ratios(columns, baseline="Unjournaled")


def fill(guard, count):
    """Changes in `src`, after 100 refusals: the worst place for a scan from the end to find them."""
    start = time.time() - count
    with Journal(guard) as journal:
        store = ledger_of(journal).store
        for _ in range(100):
            store.record("refusal", "write_file", "refused", path=f"{guard.root}/src/.env")
        with store.database.writing() as sql:
            sql.execute("UPDATE entries SET time = ? + id", (start,))
            sql.execute(
                "WITH RECURSIVE n(i) AS (SELECT 101 UNION ALL SELECT i + 1 FROM n WHERE i < ?) "
                "INSERT INTO entries (time, kind, source, summary) "
                "SELECT ? + i, 'change', 'edit_file', 'changed src/' || (i % 1000) FROM n",
                (count, start),
            )
            for path in ("'src'", "'src/' || (id % 1000)"):
                sql.execute(f"INSERT INTO paths SELECT CAST({path} AS BLOB), id FROM entries WHERE id > 100")
    return start + count - 60


def log(guard, filters):
    with Journal(guard) as journal:
        assert len(journal.log(**filters)) == 50


def logs(top):
    columns = {}
    with ExitStack() as held:
        for count in (100_000, 1_000_000):
            guard = held.enter_context(Guard(tempfile.mkdtemp(dir=top)))
            for title, filters in {
                "No filter": {},
                "Refusals": {"refusals": True},
                "Since": {"since": fill(guard, count)},
                "File": {"path": "src/7"},
                "Folder": {"path": "src"},
                "Folder's refusals": {"path": "src", "refusals": True},
            }.items():
                columns.setdefault(title, {})[f"{count:,}"] = partial(wall, partial(log, guard, filters), 10)
        print_ratios(
            {title: compare(sizes, rounds=9) for title, sizes in columns.items()}, baseline="100,000"
        )


if __name__ == "__main__":
    print(machine())
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # /tmp may be in memory, where a sync is free
        os.environ["XDG_STATE_HOME"] = f"{folder}/state"
        edits(folder)
        logs(folder)
