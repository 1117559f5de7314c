"""What a command gets of a denied env file: all of it if git shows the same, or else the allowed keys."""

import os
import re
import stat
from codecs import BOM_UTF8
from fnmatch import fnmatchcase
from typing import Protocol

from pathguard.base.cures import Grantable, cure
from pathguard.base.display import quoted
from pathguard.base.paths import contains
from pathguard.guard.beneath import Changed
from pathguard.policy import commands
from pathguard.policy.rules import Rules, is_builtin
from pathguard.sandbox.hostfiles import read_entry
from pathguard.sandbox.view.standins import Remark, StandIn, When

_LARGEST = 1 << 20
# A quoted value may run over several lines, in which nothing is a key.
_ENTRY = (
    rb"""(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*(?:=|: )[ \t]*"""
    rb"""("(?:\\[\s\S]|[^"\\])*"|'[^']*'|`[^`]*`|(?:(?![ \t]#)[^\r\n])*)"""
)
# A later line of a value that could be an entry, or one commented out. Base64's padding is no entry.
_INNER_ENTRY = rb"(?m)\n[ \t#]*+(?:export[ \t]+)?[\w.-]+[ \t]*(?:=(?!=*[ \t]*$)|: )"
# Bundlers put these in front of every visitor.
_PUBLIC = (
    "VITE_",
    "NEXT_PUBLIC_",
    "NUXT_PUBLIC_",
    "EXPO_PUBLIC_",
    "REACT_APP_",
    "VUE_APP_",
    "GATSBY_",
    "PUBLIC_",
)


class Concealer(Protocol):
    def in_env_file(self, name: str, value: str) -> str | None: ...

    def conceal(self, text: str) -> str: ...


def _content(path: str) -> bytes | None:
    try:
        status, content = read_entry(path, _LARGEST)
    except (OSError, Changed):
        return None
    return content if stat.S_ISREG(status.st_mode) else None


def shown_by_git(rules: Rules, tracked: dict[str, str]) -> dict[str, tuple[int, int]]:
    """The files whose bytes anyone can get from git's objects, each with the time and size that it has then.

    A rule of the user's own holds all the same.
    """
    found = {}
    for path, name in tracked.items():
        match = rules.place(path, False).denied
        if name and match and match.path == path and _is_env_file(path) and is_builtin(match.pattern):
            try:
                status = os.lstat(path)
            except OSError:
                continue
            if (content := _content(path)) is not None and _is_blob(content, name):
                found[path] = status.st_mtime_ns, status.st_size
    return found


def _is_env_file(path: str) -> bool:
    return commands.is_env_file(os.path.basename(path))


def _is_blob(content: bytes, name: str) -> bool:
    """Hashed here: a command can write the index, and so say that any file is unchanged."""
    import hashlib

    algorithm = "sha1" if len(name) == 40 else "sha256"
    forms = content, content.replace(b"\r\n", b"\n")
    return any(
        hashlib.new(algorithm, b"blob %d\0%b" % (len(each), each)).hexdigest() == name for each in forms
    )


def _reachable_content(rules: Rules, path: str) -> bytes | None:
    real = os.path.realpath(path)
    return _content(real) if rules.place(real, False).root is not None and _is_env_file(real) else None


def values_in(rules: Rules, path: str) -> dict[str, str]:
    return values_of(_reachable_content(rules, path) or b"")


def values_of(content: bytes) -> dict[str, str]:
    return {key.decode(): _unquoted(value) for key, value in _entries(content)}


def _unquoted(value: bytes) -> str:
    return re.sub(r"""(?s)^(["'`])(.*)\1$""", r"\2", os.fsdecode(value).strip()).strip()


def stand_in_for(
    rules: Rules, path: str, patterns: list[str], secrets: Concealer, *, is_new: bool
) -> StandIn | None:
    """None if an empty file says the same. A new file may only be empty so far."""
    content = _reachable_content(rules, path)
    if content is None or (is_new and not content):
        message = f"The command read {_name(rules, path)} as empty, since env files are denied."
        return StandIn(path, b"", (Remark(When.ALWAYS, message),))
    entries = _entries(content)
    withheld, lines, remarks = [], [], []
    for key, value in entries:
        if (stand_in := secrets.in_env_file(key.decode(), _unquoted(value))) is not None:
            lines.append(b"%b=%b\n" % (key, stand_in.encode()))
        elif not any(fnmatchcase(key.decode(), pattern) for pattern in patterns):
            withheld.append(key.decode())
        elif _may_hold_other_entries(value):
            remarks.append(_remark_on_a_runaway_quote(_name(rules, path), key.decode()))
        else:
            lines.append(b"%b=%b\n" % (key, value.rstrip()))
    if not entries:
        return None
    if withheld:
        remarks.append(_remark(_name(rules, path), withheld, bool(lines)))
    return StandIn(path, os.fsencode(secrets.conceal(os.fsdecode(b"".join(lines)))), tuple(remarks))


def _may_hold_other_entries(value: bytes) -> bool:
    """A quote that was never closed runs on to the next one, and readers differ on where a value ends."""
    return re.search(_INNER_ENTRY, value[1:-1]) is not None


def grantable_keys_in(path: str) -> set[str]:
    entries = _entries(_content(path) or b"")
    return {key.decode() for key, value in entries if not _may_hold_other_entries(value)}


def keys_of(content: bytes) -> set[str]:
    return {key.decode() for key, _ in _entries(content)}


def _entries(content: bytes) -> list[tuple[bytes, bytes]]:
    return re.findall(_ENTRY, b"\n".join(content.removeprefix(BOM_UTF8).splitlines()))


def _name(rules: Rules, path: str) -> str:
    return quoted(os.path.relpath(path, rules.project) if contains(rules.project, path) else path)


def _remark_on_a_runaway_quote(name: str, key: str) -> Remark:
    return Remark(
        When.ALWAYS,
        f"The command read {name} without {key}, whose quoted value runs over lines that look like other "
        "keys. The user can close the quote, or write the value's line breaks as \\n.",
    )


def _remark(name: str, withheld: list[str], has_some: bool) -> Remark:
    """It names no key: in a file that is not what it seems, a key may be a secret."""
    public = next((prefix for prefix in _PUBLIC if any(key.startswith(prefix) for key in withheld)), None)
    if public:
        advice = f"To give it the public keys, {cure(Grantable.DOTENV, public + '*')}"
    else:
        advice = "To give it a key, the user can name that to `pathguard allow dotenv`, or pass --dotenv KEY."
    if has_some:
        when = When.ALWAYS if public else When.FAILURE  # the user has chosen already
        return Remark(when, f"The command read {name} with only the allowed keys. {advice}")
    return Remark(When.ALWAYS, f"The command read {name} as empty, since env files are denied. {advice}")
