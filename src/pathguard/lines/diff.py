"""The diff that a reply shows."""

from pathguard.lines.alignment import Change, changes
from pathguard.lines.spans import common_ends, line_end, line_start, split_lines

CONTEXT_LINES = 4


def unified_diff(before: str, after: str) -> str:
    """The hunks, without file headers. Empty if nothing differs."""
    if before == after:
        return ""
    head, tail = common_ends(before, after)
    start = line_start(before, head, CONTEXT_LINES)
    unseen = len(before) - line_end(before, len(before) - tail, CONTEXT_LINES)
    old = split_lines(before[start : len(before) - unseen])
    new = split_lines(after[start : len(after) - unseen])
    groups: list[list[Change]] = []
    for change in changes(old, new):
        if not groups or change.old_start - groups[-1][-1].old_stop > 2 * CONTEXT_LINES:
            groups.append([])
        groups[-1].append(change)
    # In repeated lines a change can slide to the end of the window, and still needs its context.
    following = split_lines(
        before[len(before) - unseen : line_end(before, len(before) - unseen, CONTEXT_LINES)]
    )
    old += following
    skipped = before.count("\n", 0, start)
    return "".join(_hunk(old, new, group, skipped) for group in groups)


def _hunk(old: list[str], new: list[str], group: list[Change], skipped: int) -> str:
    first, last = group[0], group[-1]
    lead = min(CONTEXT_LINES, first.old_start)
    trail = min(CONTEXT_LINES, len(old) - last.old_stop)
    old_range = _range(skipped + first.old_start - lead, skipped + last.old_stop + trail)
    new_range = _range(skipped + first.new_start - lead, skipped + last.new_stop + trail)
    shown = [f"@@ -{old_range} +{new_range} @@\n"]
    done = first.old_start - lead
    for change in group:
        shown += _signed(" ", old[done : change.old_start])
        shown += _signed("-", old[change.old_start : change.old_stop])
        shown += _signed("+", new[change.new_start : change.new_stop])
        done = change.old_stop
    return "".join(shown + _signed(" ", old[done : done + trail]))


def _range(start: int, stop: int) -> str:
    return f"{start + 1 if stop > start else start},{stop - start}"


def _signed(sign: str, lines: list[str]) -> list[str]:
    shown = [sign + line for line in lines]
    if shown and not shown[-1].endswith("\n"):
        shown.append("\n\\ No newline at end of file\n")
    return shown
