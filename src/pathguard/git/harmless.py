"""Which changes to a repository's config are safe for the host's git to meet. No I/O."""

import os
import re

from pathguard.git.config import Setting
from pathguard.git.targets import REMOTE_NAME, URL

_ANY = r"(?s).*"
# An allow-list of keys, each with its values: git has many settings that name a program, and gains more.
# The paths in addresses and in core.worktree must be looked at on the disk too, which is the caller's job.
_HARMLESS = {
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks"
    r"|autocrlf|eol|safecrlf|sparsecheckout|sparsecheckoutcone|quotepath|longpaths|sharedrepository|abbrev"
    r"|compression|whitespace|commentchar|preloadindex|untrackedcache|splitindex|commitgraph|worktree)": _ANY,
    r"core\.fsmonitor": "false",
    r"extensions\.(worktreeconfig|relativeworktrees|preciousobjects)": _ANY,
    r"extensions\.objectformat": "sha1|sha256",
    r"extensions\.refstorage": "files|reftable",
    r"remote\..+\.(fetch|push|promisor|partialclonefilter|tagopt|mirror|prune|prunetags|skipfetchall"
    r"|followremotehead|gh-resolved)": _ANY,
    r"branch\.(autosetupmerge|autosetuprebase|sort|.+\.(merge|rebase|description|(vscode|gh)-merge-base"
    r"|github-pr-[a-z-]+))": _ANY,
    r"submodule\.(.+\.)?(active|branch|ignore|shallow)": _ANY,
    r"submodule\..+\.update": "checkout|rebase|merge|none",
    r"(user|author|committer)\.(name|email)|init\.defaultbranch|(commit|tag)\.gpgsign": _ANY,
    r"pull\.(rebase|ff)|push\.(default|autosetupremote|followtags)|fetch\.(prune|prunetags)": _ANY,
    r"merge\.(ff|conflictstyle|renamelimit)|rebase\.(autostash|autosquash|updaterefs)": _ANY,
    r"diff\.(algorithm|renames|renamelimit|colormoved)|log\.(date|decorate|follow)|status\.[a-z]+": _ANY,
    r"(gc|maintenance)\.(auto|autodetach)|index\.(sparse|version)|(color|advice)\..+": _ANY,
    r"lfs\.(repositoryformatversion|.+\.(access|locksverify))": _ANY,
}
# Any other scheme, and "name::address", makes git run a helper of that name.
_NETWORK = r"(?:(?:https?|git|(?P<ssh>ssh))://|(?![^/]*:[:/]/|[^/]*::)(?=[^/]*:))(?:\w[^/@]*@)?"
_HOST = r"(?P<host>\w[\w.-]*|\[[0-9A-Fa-f:.]+\])(?:[:/].*)?"
_THIS_MACHINE = r"(?i)(.+\.)?localhost\.?|127\.[\d.]+|0[\d.]*|\[[0:]+1?\]"


def harmful_changes(before: list[Setting], after: list[Setting]) -> list[str]:
    """The names of the settings that were added, changed or removed, and are not known to be harmless."""
    old, new = _by_name(before), _by_name(after)
    return [
        name
        for name in {**old, **new}
        if old.get(name) != new.get(name)
        and not _is_harmless(name, set(new.get(name, ())).difference(old.get(name, ())))
    ]


def _by_name(settings: list[Setting]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for name, value in settings:
        values.setdefault(name, []).append(value)
    return values


def _is_harmless(name: str, added: set[str]) -> bool:
    if re.fullmatch(f"{URL}|{REMOTE_NAME}", name):
        return all(map(_is_plain_address, added))
    allowed = next((values for key, values in _HARMLESS.items() if re.fullmatch(key, name)), None)
    return allowed is not None and all(re.fullmatch(allowed, value) for value in added)


def _is_plain_address(address: str) -> bool:
    if not address.isprintable():
        return False
    if remote := re.fullmatch(_NETWORK + _HOST, address):
        # By way of ssh, a path on this machine would get past the look that local paths are given.
        is_here = re.fullmatch(_THIS_MACHINE, remote["host"]) or remote["host"] == os.uname().nodename
        return not (is_here and (remote["ssh"] or "://" not in address))
    if re.match(r"\[|.*@\[", address):  # even in a path git takes brackets for a host, and goes elsewhere
        return False
    return re.fullmatch(r"file:///[^%]*|(?![-~])[^:]*|/.*", address) is not None
