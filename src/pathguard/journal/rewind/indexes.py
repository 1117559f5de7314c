"""Git rewrites its index whenever it has looked at the files. Only what is staged there is anybody's work."""

import hashlib
import os
import tempfile

from pathguard.git.layout import is_index
from pathguard.guard.gate import Gate
from pathguard.journal.history import Passage, Past
from pathguard.journal.model import Category
from pathguard.journal.store import Store
from pathguard.sandbox.keeping import MAX_HASHED_BYTES, State


def is_of_an_index(passage: Passage) -> bool:
    """Or of the next one, which waits under the lock's name while a commit's hooks run."""
    is_gits = passage.steps[0].category == Category.GIT
    return is_gits and not passage.origin and is_index(passage.path.removesuffix(".lock"))


class Staged:
    """Gives the states of one index digests of what is staged, in place of those of its bytes."""

    def __init__(self, gate: Gate, store: Store, path: str) -> None:
        self._git = gate.rulebook.find_git()
        self._store = store
        self._git_folder = os.path.dirname(path)
        self._known: dict[bytes | None, bytes | None] = {None: None}

    def of(self, state: State) -> State:
        """It stays as it is if its bytes are not at hand, or git cannot read them."""
        if state.digest not in self._known and (listing := self._listing(state)) is not None:
            self._known[state.digest] = hashlib.sha256(os.fsencode(listing)).digest()
        return State(state.mode, self._known.get(state.digest, state.digest))

    def real_changes(self, steps: list[Past]) -> list[Past]:
        """Those that did more than refresh the index."""
        for step in steps:  # first all, since one step's bytes may be kept only by the next
            stored = self._store.step(step.row)
            self.of(stored.before)
            self.of(stored.after)
        staged = (step._replace(before=self.of(step.before), after=self.of(step.after)) for step in steps)
        return [step for step in staged if not step.before.equals(step.after)]

    def _listing(self, state: State) -> str | None:
        data = self._store.vault.look(state.kept, inline=MAX_HASHED_BYTES).data if state.kept else state.data
        if data is None:
            return None
        with tempfile.NamedTemporaryFile(dir=self._store.vault.folder) as copy:  # swept, if this is killed
            copy.write(data)
            copy.flush()
            words = "ls-files", "--stage", "-v", "-z"
            status, listing = self._git.ask(*words, git_folder=self._git_folder, index=copy.name)
        return listing if status == 0 else None
