"""Going back through one name's steps, to learn what it held first and whether anyone else has changed it."""

import stat
from typing import NamedTuple

from pathguard.journal.history import Past
from pathguard.journal.model import Clearance
from pathguard.sandbox.keeping import UNKNOWN, State


class Trace(NamedTuple):
    wanted: State
    source: Past | None  # whose earlier contents are wanted. None if only the mode has changed
    conflict: tuple[Past, State] | None  # the last step after which something else was found, and what
    interim: tuple[int, ...] = ()  # the steps whose earlier contents were someone else's, and are passed over


def trace(current: State, steps: list[Past], kept_in: int | None = None) -> Trace:
    """`kept_in` is the step that has the contents of `current`, if they are not on disk."""
    state, source, conflict, interim = current, None, None, []
    for run in reversed(_overlapping(steps)):
        first = run[0]
        if not any(_explains(step, state) for step in run):
            conflict = conflict or (run[-1], state)
            if kept_in and state.digest not in (None, run[-1].after.digest):
                interim.append(kept_in)
        if not first.before.is_mode_alone:
            state, source, kept_in = first.before, first, first.row
        elif stat.S_ISREG(state.mode):
            state = State(first.before.mode, state.digest)
    return Trace(state, source, conflict, tuple(interim))


def _overlapping(steps: list[Past]) -> list[list[Past]]:
    """While a command has a file open, others can change it too. Any of them may have written last."""
    runs: list[list[Past]] = []
    until = 0.0
    for step in steps:
        if runs and step.began < until:
            runs[-1].append(step)
        else:
            runs.append([step])
        if not step.before.is_mode_alone:
            until = max(until, step.ended)
    return runs


def _explains(step: Past, state: State) -> bool:
    """Whether nothing is lost by putting the step's earlier state in place of this one."""
    before, after = step.before, step.after
    if before.is_mode_alone:
        return state.mode in (before.mode, after.mode) or (after == UNKNOWN and stat.S_ISREG(state.mode))
    if state.equals(after) or state.equals(before):
        return True
    if after == UNKNOWN:
        return not state.mode or state.is_folder
    # A folder loses nothing by a new mode, and a file from an unfinished change has no mode on record.
    has_no_mode = step.clearance == Clearance.GUARD and not stat.S_IMODE(after.mode)
    return state.has_contents_of(after) and (state.is_folder or has_no_mode)
