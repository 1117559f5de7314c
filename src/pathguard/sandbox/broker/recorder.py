"""Keeping what a command is about to change, for the journal. Each action wraps its act in one of these.

Each raises Refusal, before the act, if the state folder cannot take the earlier state.
"""

import errno
import os
import stat
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress

from pathguard.base.paths import upward
from pathguard.guard import beneath
from pathguard.guard.beneath import Changed
from pathguard.guard.refusal import Verdict
from pathguard.policy import commands
from pathguard.policy.commands import Kind
from pathguard.sandbox import keeping, refusals
from pathguard.sandbox.broker.hardlinks import HardLinks
from pathguard.sandbox.broker.judge import Refusal
from pathguard.sandbox.broker.names import Names, Target
from pathguard.sandbox.broker.rules import LiveRules
from pathguard.sandbox.broker.steps import Step, Steps
from pathguard.sandbox.intents import IntentLog, Type
from pathguard.sandbox.keeping import NOTHING, State, Vault

Act = AbstractContextManager[None]
_UNRECORDED: Act = nullcontext()


class Recorder:
    """For a command without a journal."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    @property
    def due(self) -> float | None:
        """When to settle, by the monotonic clock."""
        return None

    def settle(self, staged: Container[str], *, is_last: bool = False) -> None:
        pass

    def using_nameless(self, pinned: int) -> None:
        """Even without a journal: another command may have removed the file."""
        if (status := os.fstat(pinned)).st_nlink:
            self._vault.let_go_of(status)

    def making_ordinary(self, path: str, parent: int, name: str) -> Act:
        """The short way, for a name that no rule comes near."""
        return _UNRECORDED

    def making(self, target: Target) -> Act:
        return _UNRECORDED

    def linking(self, target: Target) -> Act:
        return _UNRECORDED

    def writing(self, target: Target) -> Act:
        """In place."""
        return _UNRECORDED

    def replacing(self, target: Target) -> Act:
        return _UNRECORDED

    def removing(self, target: Target, *, is_ordinary: bool = False) -> Act:
        return _UNRECORDED

    def changing_mode(self, target: Target, mode: int) -> Act:
        return _UNRECORDED

    def moving(self, old: Target, new: Target, *, is_exchange: bool) -> Act:
        return _UNRECORDED


class _OnOneName:
    """Around an act. `step` is None if the name has an open step already, or gets none."""

    __slots__ = ("_is_removal", "_path", "_step", "_steps", "_vault")

    def __init__(self, steps: Steps, vault: Vault, path: str, step: Step | None, is_removal: bool) -> None:
        self._steps = steps
        self._vault = vault
        self._path = path
        self._step = step
        self._is_removal = is_removal

    def __enter__(self) -> None:
        pass

    def __exit__(self, failure: object, *_: object) -> None:
        if step := self._step:
            if failure:
                self._steps.cancel(step)
            else:
                self._steps.open[self._path] = step
            if step.kept:
                (self._vault.discard if failure else self._vault.confirm)(step.kept)
        if self._is_removal and not failure:
            self._steps.note_gone(self._path)


class JournalRecorder(Recorder):
    def __init__(
        self, vault: Vault, log: IntentLog, names: Names, live: LiveRules, report: Callable[[Verdict], None]
    ) -> None:
        super().__init__(vault)
        self._steps = Steps(log, names.roots)
        self._live = live
        self._report = report
        self._links = HardLinks(names)
        self._own_denied: set[str] = set()  # that this command made, so that nothing is lost with them

    @property
    def due(self) -> float | None:
        return self._steps.due

    def settle(self, staged: Container[str], *, is_last: bool = False) -> None:
        self._links.forget()
        try:
            self._steps.settle(staged, is_last=is_last)
        except OSError as error:
            self._report(refusals.journal_incomplete(error))

    def making_ordinary(self, path: str, parent: int, name: str) -> Act:
        if os.access(name, os.F_OK, dir_fd=parent, follow_symlinks=False):
            raise Changed
        if path in self._steps.open:
            return _UNRECORDED
        return _OnOneName(self._steps, self._vault, path, self._steps.begin(path, NOTHING, False), False)

    def making(self, target: Target) -> Act:
        return self._on(target, is_going=False)

    def linking(self, target: Target) -> Act:
        self._links.forget()
        return self.making(target)

    @contextmanager
    def writing(self, target: Target) -> Iterator[None]:
        with ExitStack() as acts:
            for name in self._with_other_names(target):
                acts.enter_context(self.making(name))
            yield

    def replacing(self, target: Target) -> Act:
        return self._on(target, is_going=True)

    def removing(self, target: Target, *, is_ordinary: bool = False) -> Act:
        return self._on(target, is_going=True, is_removal=True, is_ordinary=is_ordinary)

    @contextmanager
    def changing_mode(self, target: Target, mode: int) -> Iterator[None]:
        """Only the mode is kept, so that `chmod -R` copies nothing."""
        if stat.S_ISDIR(target.mode) and not mode & stat.S_IXUSR:
            self._steps.end_as_found(self._steps.below(target.path), is_forced=True)  # while they can be
        begun = []
        try:
            for name in self._with_other_names(target):
                if name.path not in self._steps.open and (is_guarded := self._is_guarded(name)) is not None:
                    begun.append((name, self._begin(name.path, _mode_alone(name), is_guarded)))
            yield
        finally:
            for name, step in begun:
                self._steps.end(step, _mode_alone(name))

    def moving(self, old: Target, new: Target, *, is_exchange: bool) -> Act:
        """A file that the command is at work on is not followed: its two names get a step each."""
        self._links.forget()
        if new.mode and os.path.samestat(*(os.lstat(end.name, dir_fd=end.parent) for end in (old, new))):
            return _UNRECORDED  # the kernel leaves both names of one file
        has_folder = stat.S_ISDIR(old.mode) or (is_exchange and stat.S_ISDIR(new.mode))
        is_settled_file = stat.S_ISREG(old.mode) and old.path not in self._steps.open and not is_exchange
        if has_folder or is_settled_file:
            guarded = [self._is_guarded(end._replace(mode=old.mode)) for end in (old, new)]
            if None not in guarded:
                move = self._as_a_move(old, new, is_exchange, any(guarded))
                return self._reopening(move, old, new) if is_exchange else move
        return self._by_states(old, new, is_exchange)

    @contextmanager
    def _by_states(self, old: Target, new: Target, is_exchange: bool) -> Iterator[None]:
        with (
            self._on(new, is_going=not is_exchange),
            self._on(old, is_going=False, is_removal=not is_exchange),
        ):
            yield

    @contextmanager
    def _reopening(self, exchange: Act, old: Target, new: Target) -> Iterator[None]:
        """An exchange ends the step of a file that may still be written, so that file gets a new one."""
        is_at_work = any(stat.S_ISREG(end.mode) and end.path in self._steps.open for end in (old, new))
        try:
            with exchange:
                yield
        finally:
            for end in (old, new) if is_at_work else ():
                if stat.S_ISREG(mode := _mode_alone(end).mode):
                    with suppress(Refusal, Changed), self.making(end._replace(mode=mode)):
                        pass

    @contextmanager
    def _as_a_move(self, old: Target, new: Target, is_exchange: bool, is_guarded: bool) -> Iterator[None]:
        steps = self._steps
        # Taken back, the move needs these to be there in its turn.
        is_replacing_file = stat.S_ISREG(new.mode) and not is_exchange  # whose step ends if it goes
        steps.end_as_found((*upward(old.path), *upward(new.path)[is_replacing_file:]), is_forced=True)
        ways = [(old, old.path, new.path)]
        if is_exchange:
            spare = f"{os.path.dirname(old.path)}/.pathguard-exchange"
            ways = [(old, old.path, spare), (new, new.path, old.path), (old, spare, new.path)]
        begun: list[tuple[Step, int]] = []
        with self.removing(new) if new.mode and not is_exchange else _UNRECORDED:
            try:
                for moved, origin, to in ways:
                    state = State(moved.mode, data=os.fsencode(origin))
                    begun.append((self._begin(to, state, is_guarded, Type.MOVE), moved.mode))
                yield
            except BaseException:
                for step, _ in begun:
                    steps.cancel(step)
                raise
        for step, mode in begun:
            steps.end(step, State(mode))
        if stat.S_ISDIR(old.mode) or is_exchange:
            steps.follow({old.path: new.path} | ({new.path: old.path} if is_exchange else {}))

    def _is_guarded(self, target: Target) -> bool | None:
        """None for a name that gets no step."""
        if target.is_set_aside or target.pinned is not None:
            return None
        is_folder = stat.S_ISDIR(target.mode)
        place = self._live.rules.place(target.path, is_folder)
        if commands.denial_of(place):
            if not target.mode:
                self._own_denied.add(target.path)
            elif target.path not in self._own_denied:
                self._steps.note_denied(target.path)
            return None
        return bool(place.protected) or commands.kind_of(place, is_folder) is not Kind.ORDINARY

    def _with_other_names(self, target: Target) -> list[Target]:
        if target.is_set_aside or not stat.S_ISREG(target.mode):
            return [target]
        if target.pinned is not None:
            return list(self._links.names_of(status)) if (status := os.fstat(target.pinned)).st_nlink else []
        if (found := beneath.lstat_entry(target.parent, target.name)) is None:
            raise Changed
        others = self._links.names_of(found) if found.st_nlink > 1 else ()
        return [target, *(other for other in others if other.path != target.path)]

    def _on(
        self, target: Target, *, is_going: bool, is_removal: bool = False, is_ordinary: bool = False
    ) -> Act:
        if target.is_set_aside:
            return _UNRECORDED
        step = None
        if target.path in self._steps.open:
            self._steps.note_activity()
        elif (is_guarded := False if is_ordinary else self._is_guarded(target)) is not None:
            step = self._begin(target.path, self._keep(target, is_going), is_guarded)
        return _OnOneName(self._steps, self._vault, target.path, step, is_removal)

    def _keep(self, target: Target, is_going: bool) -> State:
        try:
            state = self._vault.keep(
                target.parent, target.name, self._steps.name_for_vault, is_going=is_going
            )
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR) and os.path.isdir(self._vault.folder):
                raise Changed from None
            if error.errno in (errno.EACCES, errno.ENAMETOOLONG) and error.filename == target.name:
                raise  # the act would meet the same
            raise _refusal(target.path, error) from None
        if state.is_lost:
            self._report(refusals.not_journaled(self._live.rules.place(target.path, False), state.size))
        return state

    def _begin(self, path: str, state: State, is_guarded: bool, type: Type = Type.BEFORE) -> Step:
        try:
            return self._steps.begin(path, state, is_guarded, type)
        except OSError as error:
            if state.kept:
                self._vault.discard(state.kept)
            raise _refusal(path, error) from None


def _refusal(path: str, error: OSError) -> Refusal:
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    return Refusal(refusals.journal_failed(path, error), error.errno if is_full else errno.EIO)


def _mode_alone(target: Target) -> State:
    status = beneath.lstat_entry(target.parent, target.name)
    return State(keeping.mode_in(status)) if status else NOTHING
