"""Reading git's own files without running git, which would cost more than the rest of a check."""

import os
import re
from typing import NamedTuple

from pathguard.base.errors import PolicyError
from pathguard.base.locations import xdg_folder
from pathguard.base.settings_files import read_settings_file

_ITEM = r"""(?xs)
    \[ \s* (?P<section>[\w.-]+) (?: \s+ "(?P<subsection>(?:\\.|[^"\\\n])*+)" )? \s* \]
  | (?P<key>[A-Za-z][\w-]*+) [ \t]* (?: = (?P<value>(?: \\. | "(?:\\.|[^"\\\n])*+" | [^\n\\"\#;] )*+) )?
  | [\#;] [^\n]*
"""
_ESCAPES = {"\n": "", "n": "\n", "t": "\t", "b": "\b"}
_DEEPEST_INCLUDE = 10  # git's own limit

# The names that git runs from its hooks folder.
HOOKS = (
    "applypatch-msg", "commit-msg", "fsmonitor-watchman", "p4-changelist", "p4-post-changelist",
    "p4-pre-submit", "p4-prepare-changelist", "post-applypatch", "post-checkout", "post-commit",
    "post-index-change", "post-merge", "post-receive", "post-rewrite", "post-update", "pre-applypatch",
    "pre-auto-gc", "pre-commit", "pre-merge-commit", "pre-push", "pre-rebase", "pre-receive",
    "prepare-commit-msg", "proc-receive", "push-to-checkout", "reference-transaction",
    "sendemail-validate", "update",
)  # fmt: skip


class Setting(NamedTuple):
    name: str  # "section.key" or "section.subsection.key", with section and key in lower case
    value: str
    file: str


def read_text(path: str) -> str:
    """A small file of git's. One that git could not read either is empty."""
    try:
        return os.fsdecode(read_settings_file(path) or b"").removeprefix("\ufeff").replace("\r\n", "\n")
    except (PolicyError, ValueError):
        return ""


def parse(text: str, file: str) -> list[Setting]:
    found = []
    prefix = ""
    for item in re.finditer(_ITEM, text) if text else ():
        if item["section"]:
            prefix = item["section"].lower()
            if item["subsection"] is not None:
                prefix += "." + re.sub(r"\\(.)", r"\1", item["subsection"])
        elif item["key"]:
            value = "true" if item["value"] is None else _unquote(item["value"])
            found.append(Setting(f"{prefix}.{item['key'].lower()}", value.partition("\0")[0], file))
    return found


def _unquote(raw: str) -> str:
    """Unquoted blanks count only once the value has begun, and only if something follows them."""
    value = ""
    for blanks, piece in re.findall(r'(?s)([ \t\r]*+)(?:("(?:\\.|[^"\\])*+"|\\.|[^ \t\r"\\]+)|\Z)', raw):
        if piece:
            value += blanks if value else ""
            value += re.sub(r'(?s)\\(.)|"', lambda match: _ESCAPES.get(match[1], match[1] or ""), piece)
    return value


def included_file(setting: Setting) -> str | None:
    """The file that `setting` includes, whatever its condition: the condition may come true later."""
    if setting.name.startswith(("include.", "includeif.")) and setting.name.endswith(".path"):
        return os.path.join(os.path.dirname(setting.file), os.path.expanduser(setting.value))
    return None


def read_with_includes(paths: list[str]) -> list[Setting]:
    found: list[Setting] = []
    seen: set[str] = set()

    def read(path: str, depth: int) -> None:
        if depth > _DEEPEST_INCLUDE or (real := os.path.realpath(path)) in seen:
            return
        seen.add(real)
        for setting in parse(read_text(path), path):
            found.append(setting)
            if included := included_file(setting):
                read(included, depth + 1)

    for path in paths:
        read(path, 0)
    return found


def user_config_files() -> list[str]:
    return [
        "/etc/gitconfig",
        os.path.join(xdg_folder("XDG_CONFIG_HOME", "~/.config"), "git", "config"),
        os.path.expanduser("~/.gitconfig"),
    ]


def read_pointer(path: str, prefix: str = "") -> str | None:
    """Where a one-line file such as `.git`, `commondir` or `gitdir` points, not yet resolved."""
    text = read_text(path).rstrip("\n")
    if not text.startswith(prefix) or text == prefix or "\0" in text:
        return None
    return os.path.join(os.path.dirname(path), text[len(prefix) :])


def git_folders(work_tree: str) -> tuple[str, str]:
    """A work tree's own git folder, and the one that it shares with the other work trees."""
    dot_git = os.path.join(work_tree, ".git")
    own = read_pointer(dot_git, "gitdir: ") or dot_git
    return own, read_pointer(os.path.join(own, "commondir")) or own
