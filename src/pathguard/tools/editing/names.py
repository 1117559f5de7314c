"""The file names in a unified diff's headers."""

import re

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_ESCAPE = re.compile(r"((?:\\[0-3][0-7]{2})+)|\\(.)")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_SPACED_TIME = re.compile(r" \d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?( [-+]\d{4})?$")


def unquoted(name: str) -> str:
    """Undo git's quoting, in which octal escapes are the name's bytes."""
    return _ESCAPE.sub(_unescaped, name[1:-1]) if re.fullmatch(_QUOTED, name) else name


def _unescaped(escape: re.Match[str]) -> str:
    if escape[1]:
        return bytes(int(octal, 8) for octal in escape[1].split("\\")[1:]).decode(errors="surrogateescape")
    return _CONTROLS.get(escape[2], escape[2])


def header_name(line: str) -> str | None:
    """The name on a `---` or `+++` line, or None if there is no file on that side."""
    name, tab, _ = line[4:].partition("\t")
    name = unquoted(name if tab else _SPACED_TIME.sub("", name).strip())
    return None if name == "/dev/null" else name


def git_names(line: str) -> tuple[str, str] | None:
    """The two names on a `diff --git` line. Spaces are not quoted, so the split can be unclear."""
    both = line.removeprefix("diff --git ")
    if quoted := re.fullmatch(f'({_QUOTED}|[^"]+) ({_QUOTED})|({_QUOTED}) ([^"]+)', both):
        return unquoted(quoted[1] or quoted[3]), unquoted(quoted[2] or quoted[4])
    middle = len(both) // 2
    old, new = both[:middle], both[middle + 1 :]
    if both[middle : middle + 1] == " " and old.partition("/")[2] == new.partition("/")[2]:
        return old, new
    if both.count(" ") == 1:
        old, _, new = both.partition(" ")
        return old, new
    return None


def without_prefixes(old: str, new: str) -> tuple[str, str]:
    """Drop `a/` and `b/`, or the tops of two trees that were compared."""
    old_top, _, old_rest = old.partition("/")
    new_top, _, new_rest = new.partition("/")
    are_trees = old_rest == new_rest and old_top != new_top and old_top and new_top
    if old_rest and new_rest and (are_trees or (old_top, new_top) == ("a", "b")):
        return old_rest, new_rest
    return old, new
