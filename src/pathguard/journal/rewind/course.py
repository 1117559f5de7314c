"""One undo or rewind, from the chosen entries to its own entry. The caller holds the journal's lock."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from pathguard.base.display import describe, quoted
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Denied
from pathguard.journal import pruning, recovery, tally
from pathguard.journal.disk import Disk
from pathguard.journal.errors import Conflicts, JournalError
from pathguard.journal.model import Entry
from pathguard.journal.rewind import choosing, refs
from pathguard.journal.rewind.carrying import Carrier, Progress
from pathguard.journal.rewind.plan import Operation, Plan
from pathguard.journal.rewind.planning import Conflict, Planner
from pathguard.journal.store import Store

_NAMED = 3


class Course:
    def __init__(
        self, gate: Gate, store: Store, kind: Literal["undo", "rewind"], entries: list[Entry], *, force: bool
    ) -> None:
        self._gate = gate
        self._store = store
        self._kind = kind
        self._force = force
        self._nothing = f"Nothing was {'undone' if kind == 'undo' else 'rewound'}"
        self._entries = [entry for entry in entries if store.column(entry.id, "kept")]
        self._gaps = list(filter(None, map(self._gap_in, entries)))  # what the journal lacks
        if not self._entries or (kind == "undo" and len(self._entries) < len(entries)):
            unkept = next(entry for entry in entries if entry not in self._entries)
            cure = "Other changes can be, by id." if kind == "undo" else "`rewind ID --force` goes past it."
            raise JournalError(f"{self._nothing}: {self._gap_in(unkept)}. {cure}")

    def _gap_in(self, entry: Entry) -> str | None:
        name = f"entry {entry.id} ({entry.summary})"
        if not self._store.column(entry.id, "kept"):
            why = (entry.changes if entry.kind == "command" else entry.note) or ""
            return f"{name} cannot be undone: {why.removeprefix('This cannot be undone: ').rstrip('.')}"
        if dropped := self._store.column(entry.id, "dropped"):
            return f"the journal has dropped {tally.counted(dropped, 'change')} to build output from {name}"
        return None

    def rehearse(self, show: Callable[[Operation], None]) -> Entry:
        """Returns the entry that it would make, with an id of 0."""
        changes = tally.Tally(self._store, goes_back=True)
        with self._explained(), Disk(self._gate) as disk:
            for _, operation in self._plan(disk):
                path, current, wanted = operation[:3]
                changes.add(path, current, wanted, operation.origin, operation.category)
                show(operation)
        entry = Entry(0, time.time(), self._kind, self._kind, self._summary(), None, self._left_out(), False)
        entry.changes = changes.line() or None
        return entry

    def run(self, progress: Progress | None) -> Entry:
        store, entry = self._store, None
        try:
            # Commands and tools wait meanwhile, so that the plan stays true.
            with self._explained(), self._gate.names.alone(), Disk(self._gate) as disk:
                plan = self._plan(disk)
                with store.database.writing() as sql:
                    added = store.add(sql, self._kind, self._kind, self._summary(), writer=os.getpid())
                entry = added
                Carrier(store, disk, entry, force=self._force).carry_out(plan, progress)
                self._check_refs(disk, plan)
                disk.leave()
                self._finish(entry)
        except BaseException as error:
            if entry and not recovery.take_back(self._gate, store, entry) and isinstance(error, OSError):
                cause = describe(error).removeprefix(f"{self._nothing}. ")
                raise OSError(
                    f"The {self._kind} failed halfway, and some files are changed. {cause}"
                ) from None
            raise
        return store.entry(entry)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (Denied, Conflicts):
            raise
        except OSError as error:
            raise JournalError(f"{self._nothing}. {describe(error)}") from None

    def _plan(self, disk: Disk) -> Plan:
        with self._store.database.scratch() as sql:
            planner = Planner(self._gate, self._store, sql, disk)
            plan = planner.plan([entry.id for entry in self._entries])
        conflicts = list(planner.conflicts.values())
        if not self._force and (conflicts or self._gaps):
            raise self._objection(conflicts)
        self._gaps += [self._words(conflict) for conflict in conflicts if conflict.fault.is_gap]
        for entry in self._entries:  # no cause to refuse: nothing could ever bring these back
            if denied := self._store.column(entry.id, "denied"):
                self._gaps.append(f"entry {entry.id} changed {tally.counted(denied, 'denied file')}")
        plan.require_intact()
        return plan

    def _check_refs(self, disk: Disk, plan: Plan) -> None:
        """Only afterwards can git be asked, since the plan may bring back the objects too."""
        if ref := refs.first_dangling(self._gate, disk, plan.restored_in_git()):
            name, gone = quoted(self._store.relative(ref)), "a commit that git has since removed"
            if not self._force:
                raise Conflicts(
                    f"{self._nothing}: {name} would lead to {gone}. "
                    "--force goes ahead, and leaves that ref broken."
                )
            self._gaps.append(f"{name} leads to {gone}")

    def _words(self, conflict: Conflict) -> str:
        return conflict.fault.value.format(quoted(self._store.relative(conflict.path)), conflict.entry)

    def _objection(self, conflicts: list[Conflict]) -> Conflicts:
        lines = [*self._gaps, *map(self._words, conflicts)]
        overwrites = [conflict for conflict in conflicts if not conflict.fault.is_gap]
        effects = ["keeps what it replaces in the journal"] * bool(overwrites)
        effects += ["goes on without what the journal lacks"] * (len(overwrites) < len(lines))
        later = self._later_change(overwrites[0]) if overwrites and self._kind == "undo" else None
        cure = f"Undo entry {later} first, or pass" if later else f"To {self._kind} it all the same, pass"
        cure += f" --force, which {' and '.join(effects)}."
        if len(lines) == 1:
            return Conflicts(f"{self._nothing}: {lines[0]}. {cure}")
        return Conflicts("\n".join([f"{self._nothing}, since:", *(f"  {line}" for line in lines), cure]))

    def _later_change(self, conflict: Conflict) -> int | None:
        since = self._store.search(refusals=False, path=conflict.path, after=self._entries[0].id, limit=None)
        later = [each.id for each in since if each.kind in ("change", "edit", "command") and not each.undone]
        return later[-1] if later else None

    def _left_out(self) -> str | None:
        more = f"; and {len(self._gaps) - _NAMED:,} more" * (len(self._gaps) > _NAMED)
        return f"It is not complete: {'; '.join(self._gaps[:_NAMED])}{more}." if self._gaps else None

    def _summary(self) -> str:
        entries, verb = self._entries, "undid" if self._kind == "undo" else "rewound"
        if len(entries) == 1:
            return f"{verb} {entries[0].id}: {entries[0].summary}"
        named = "; ".join(entry.summary for entry in entries[:_NAMED])
        return f"{verb} {len(entries):,} changes ({named}{'; ...' * (len(entries) > _NAMED)})"

    def _finish(self, entry: int) -> None:
        store = self._store
        with store.database.writing() as sql:
            note = " ".join(filter(None, (self._left_out(), store.column(entry, "note"))))
            store.update(sql, entry, writer=None, note=note or None)
            tally.refresh(store, sql, entry)
            choosing.mark_undone(store, sql, self._entries, entry)
            # What it took back is spared for now, since the restored files may not be on disk yet.
            store.prune(sql, self._entries[-1].id)
            pruning.shrink_vault(store, sql)
