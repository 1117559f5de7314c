"""Which parts of a repository that a command made are safe for the host's git to meet."""

import os
import re
from collections.abc import Callable, Iterator

_REMOTE = "fetch|push|promisor|partialclonefilter|tagopt|mirror|prune"
_CORE = (
    "repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|"
    "eol|safecrlf|sparsecheckout|sparsecheckoutcone|quotepath|longpaths|sharedrepository"
)
# An allow-list: git has many settings that name a program, and gains more.
_PLAIN = (
    rf"core\.({_CORE})|extensions\.(objectformat|refstorage|worktreeconfig|relativeworktrees)|"
    rf"remote\..+\.({_REMOTE})|branch\..+\.(merge|rebase|description|vscode-merge-base)|"
    r"submodule\.(.+\.)?(active|branch)|user\.(name|email)|init\.defaultbranch|pull\.(rebase|ff)|"
    r"push\.(default|autosetupremote)|(commit|tag)\.gpgsign|gc\.auto|index\.sparse|"
    r"lfs\.repositoryformatversion|(color|advice)\..+"
)
_ADDRESS = r"(remote|submodule)\..+\.(url|pushurl)|branch\..+\.(remote|pushremote)"
# Only lines whose meaning does not depend on their neighbours, so that git reads them as we do.
_TEXT = r"[^\x00-\x08\x0a-\x1f]"
_HEADER = r'\[([A-Za-z]+)(?: "([^"\\\x00-\x1f]*)")?\]'
_SETTING = rf"([A-Za-z][A-Za-z0-9-]*)[ \t]*(?:=[ \t]*({_TEXT}*))?(?<!\\)"


def without_programs(
    config: str, is_inside: Callable[[str], bool], trusted: str = ""
) -> tuple[str, list[str]]:
    """The text of a config file less every line that is not known to be harmless, and what was dropped.

    `is_inside` says whether a work tree, as `core.worktree` spells it, lies in a root. The lines of
    `trusted`, which is the file as it was, stay.
    """
    known = {(section, text) for section, text, _ in _lines(trusted)}
    kept, dropped = [], []
    for section, text, line in _lines(config):
        name = "a line that is not plain"
        if text.startswith("["):
            is_harmless = section is not None
        elif setting := re.fullmatch(_SETTING, text):
            name = f"{section}.{setting[1].lower()}"
            is_harmless = section is not None and _is_harmless(name, setting[2] or "", is_inside)
        else:
            is_harmless = re.fullmatch(rf"([#;]{_TEXT}*)?", text) is not None
        if is_harmless or (section, text) in known:
            kept.append(line)
        else:
            dropped.append(name)
    return "\n".join(kept), dropped


def _lines(config: str) -> Iterator[tuple[str | None, str, str]]:
    """Each line's section (None if that is not plain), its text without blanks, and the line itself."""
    section = None
    for line in config.split("\n"):
        text = line.strip(" \t\r")
        if text.startswith("["):
            header = re.fullmatch(_HEADER, text)
            section = header[1].lower() + ("" if header[2] is None else "." + header[2]) if header else None
        yield section, text, line


def _is_harmless(name: str, value: str, is_inside: Callable[[str], bool]) -> bool:
    if re.fullmatch(_ADDRESS, name):
        return not re.search(r'^-|^[\w+.-]*::|["\\]', value)  # "helper::address" runs the helper
    if name == "core.worktree":
        return not re.search(r'["\\#;]', value) and is_inside(value)
    return re.fullmatch(_PLAIN, name) is not None


def plain_target(folder: str, path: str) -> str | None:
    """Where `path` leads from `folder`, if that takes no link and no `..` that a later link could bend."""
    names = path.rstrip("/").split("/")
    while names[:1] == [".."]:
        del names[0]
    target = os.path.normpath(os.path.join(folder, path))
    return target if ".." not in names and "\0" not in path and os.path.realpath(target) == target else None
