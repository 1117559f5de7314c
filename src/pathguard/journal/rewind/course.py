"""One undo or rewind, from the chosen entries to its own entry. The caller holds the journal's lock."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from pathguard.base.display import describe, quoted
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Denied
from pathguard.journal import net, pruning, recovery, tally
from pathguard.journal.disk import Disk
from pathguard.journal.errors import Conflicts, JournalError
from pathguard.journal.model import Entry
from pathguard.journal.net import Change
from pathguard.journal.rewind import choosing, git_terms, refs
from pathguard.journal.rewind.carrying import Carrier, Progress
from pathguard.journal.rewind.plan import Operation, Plan
from pathguard.journal.rewind.planning import Conflict, Planner
from pathguard.journal.store import Store
from pathguard.sandbox.keeping import MAX_HASHED_BYTES

_NAMED = 3
_NAMED_REFS = 6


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
        self._remarks: list[str] = []  # what else the user should know that it does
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

        def shown(plan: Plan) -> Iterator[Change]:
            for _, operation in plan:
                show(operation)
                yield Change(*operation[:3], operation.origin, operation.category)

        with self._explained(), Disk(self._gate) as disk, self._store.database.reading():
            for change in net.of_changes(shown(self._plan(disk))):
                changes.add(change)
        entry = Entry(0, time.time(), self._kind, self._kind, self._summary(), None, self._note(), False)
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
            self._remarks = [*self._on_refs(disk, planner, plan), *self._on_interim_versions(planner.interim)]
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
            name, gone = self._name(ref), "a commit that git has since removed"
            if not self._force:
                raise Conflicts(
                    f"{self._nothing}: {name} would lead to {gone}. "
                    "--force goes ahead, and leaves that ref broken."
                )
            self._gaps.append(f"{name} leads to {gone}")

    def _name(self, path: str) -> str:
        return git_terms.term_for(self._gate, path) or quoted(self._store.relative(path))

    def _words(self, conflict: Conflict) -> str:
        return conflict.fault.value.format(self._name(conflict.path), conflict.entry)

    def _on_refs(self, disk: Disk, planner: Planner, plan: Plan) -> Iterator[str]:
        def now(path: str) -> bytes | None:
            return disk.look(path, inline=MAX_HASHED_BYTES).data

        changes = list(refs.changed(self._gate, plan.names_in_git(), now, planner.contents_afterwards))
        changes.sort(key=lambda change: (change.path not in planner.conflicts, change.new is not None))
        if deeds := [git_terms.deed(self._name(path), old, new) for path, old, new in changes[:_NAMED_REFS]]:
            more = [f"changes {tally.counted(len(changes) - len(deeds), 'more ref')}"] * (
                len(changes) > len(deeds)
            )
            yield f"In git, the {self._kind} {'; '.join(deeds + more)}."

    def _on_interim_versions(self, interim: dict[int, str]) -> Iterator[str]:
        for entry, path in sorted(interim.items(), reverse=True)[:_NAMED]:
            yield (
                f"Entry {entry} began with a version of {self._name(path)} that you or another program had "
                f"saved. `pathguard diff {entry}` shows it, and `pathguard rewind {entry}` goes back to it."
            )
        if rest := sorted(interim, reverse=True)[_NAMED:]:
            yield f"More such versions are in {', '.join(f'entry {entry}' for entry in rest)}."

    def _objection(self, conflicts: list[Conflict]) -> Conflicts:
        # Git writes its reflogs with each move of a ref, so beside one they are no news.
        logs = [each for each in conflicts if git_terms.is_reflog(self._gate, each.path)]
        others = [each for each in conflicts if not git_terms.is_reflog(self._gate, each.path)]
        has_ref = any(git_terms.is_ref(self._gate, each.path) for each in others)
        named = {self._name(each.path): each for each in others + logs[: not has_ref]}
        lines = [*self._gaps, *map(self._words, named.values())]
        overwrites = [conflict for conflict in conflicts if not conflict.fault.is_gap]
        effects = ["keeps what it replaces in the journal"] * bool(overwrites)
        effects += ["goes on without what the journal lacks"] * bool(
            self._gaps or len(overwrites) < len(conflicts)
        )
        later = self._later_change(overwrites[0]) if overwrites and self._kind == "undo" else None
        cure = f"Undo entry {later} first, or pass" if later else f"To {self._kind} it all the same, pass"
        cure += f" --force, which {' and '.join(effects)}."
        if len(lines) == 1:
            return Conflicts("\n".join([f"{self._nothing}: {lines[0]}. {cure}", *self._remarks]))
        heading = f"{self._nothing}, since:"
        return Conflicts("\n".join([heading, *(f"  {line}" for line in lines), cure, *self._remarks]))

    def _later_change(self, conflict: Conflict) -> int | None:
        since = self._store.search(refusals=False, path=conflict.path, after=self._entries[0].id, limit=None)
        later = [each.id for each in since if each.kind in ("change", "edit", "command") and not each.undone]
        return later[-1] if later else None

    def _note(self) -> str | None:
        more = f"; and {len(self._gaps) - _NAMED:,} more" * (len(self._gaps) > _NAMED)
        left_out = [f"It is not complete: {'; '.join(self._gaps[:_NAMED])}{more}."] * bool(self._gaps)
        return " ".join(left_out + self._remarks) or None

    def _summary(self) -> str:
        entries, verb = self._entries, "undid" if self._kind == "undo" else "rewound"
        if len(entries) == 1:
            return f"{verb} {entries[0].id}: {entries[0].summary}"
        summaries = list(dict.fromkeys(entry.summary for entry in entries))  # a long command has many entries
        named = "; ".join(summaries[:_NAMED]) + "; ..." * (len(summaries) > _NAMED)
        return f"{verb} {len(entries):,} changes ({named})"

    def _finish(self, entry: int) -> None:
        store = self._store
        with store.database.writing() as sql:
            note = " ".join(filter(None, (self._note(), store.column(entry, "note"))))
            store.update(sql, entry, writer=None, note=note or None)
            tally.refresh(store, sql, entry)
            choosing.mark_undone(store, sql, self._entries, entry)
            # What it took back is spared for now, since the restored files may not be on disk yet.
            store.prune(sql, self._entries[-1].id)
            pruning.shrink_vault(store, sql)
