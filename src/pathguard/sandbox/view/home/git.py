"""The user's git settings, less their credentials. The programs that they name run inside the walls."""

import os
import re
from collections.abc import Iterable, Iterator

from pathguard.base.cures import SSH_AGENT, Grantable, cure
from pathguard.base.settings_files import read_or_empty
from pathguard.git import targets
from pathguard.git.config import Setting, last_value
from pathguard.sandbox.view.home.memo import Disk
from pathguard.sandbox.view.home.redaction import (
    clean_addresses,
    holds_credential,
    surely_names_credential,
)
from pathguard.sandbox.view.home.settings import is_switch
from pathguard.sandbox.view.standins import Remark, When

# Git's own sections, and those of its usual companions. Any other tool may keep a token in its section.
_SECTIONS = r"""(?x)
    add|advice|alias|am|apply|attr|author|blame|branch|checkout|clean|clone|color|column|commit|commitgraph
  | committer|core|diff|difftool|feature|fetch|filter|format|fsck|gc|gpg|grep|help|hook|i18n|index|init
  | interactive|log|mailinfo|mailmap|maintenance|merge|mergetool|notes|pack|pager|pretty|protocol|pull|push
  | rebase|receive|remote|repack|rerere|revert|safe|sequence|ssh|stash|status|submodule|tag|trailer|transfer
  | uploadpack|url|user|versionsort|worktree|absorb|delta|gitflow|lfs|secrets
"""
_HTTP = r"http\.(.+\.)?(sslverify|sslcainfo|sslcapath|version|postbuffer|lowspeed\w+|followredirects)"
# These would start a daemon or ask the desktop, or have been applied already.
_NEEDLESS = (
    r"core\.(fsmonitor|askpass|excludesfile|attributesfile|gitproxy)|include(if)?\..+|maintenance\.repo"
    r"|.+\.proxy"
)
_LOGINS = r"credential\..+|http\.(.+\.)?(extraheader|cookiefile|ssl(key|cert))"
_NAMING_A_PATH = (
    r"core\.hookspath|init\.templatedir|commit\.template|diff\.orderfile|mailmap\.file"
    r"|blame\.ignorerevsfile|gpg\.ssh\.allowedsignersfile|http\.(.+\.)?sslca(info|path)"
)
_REFUSING = (
    "echo 'pathguard: the git setting {} seems to hold a credential, so commands lack it. "
    "The user can move that to a variable.' >&2; false"
)
_NO_LOGIN = (
    "The command's git has none of the user's credentials. For a remote over HTTPS, the user can pass a "
    "token as in --secret GITHUB_TOKEN=@github. For one over ssh, "
)


class GitSieve:
    def __init__(self, settings: list[Setting], disk: Disk, *, has_ssh_agent: bool) -> None:
        self._had_credentials = False
        self.carried = [each for setting in settings for each in self._sift(setting)]
        self.leaves_unsigned = False
        if key := has_ssh_agent and _public_key(settings, disk):
            self.carried += [Setting("user.signingkey", key), Setting("gpg.ssh.program", "ssh-keygen")]
        elif (last_value(settings, "commit.gpgsign") or "").lower() in ("true", "yes", "on", "1"):
            self.carried.append(Setting("commit.gpgsign", "false"))
            self.leaves_unsigned = True

    def _sift(self, setting: Setting) -> Iterator[Setting]:
        section, key = setting.name.partition(".")[0], setting.name.rpartition(".")[2]
        is_script = (
            section == "alias" or setting.name == "secrets.providers" or targets.names_a_program(setting.name)
        )
        name = clean_addresses(setting.name.rpartition(".")[0])
        cleaned = Setting(f"{name}.{key}", clean_addresses(setting.value, is_script=is_script))
        self._had_credentials |= cleaned != setting
        if re.fullmatch(_NEEDLESS, setting.name) or holds_credential(name):
            return
        is_login = re.fullmatch(_LOGINS, setting.name) or (not is_script and surely_names_credential(key))
        if is_login or (section == "url" and cleaned.value != setting.value):  # or it would match more
            self._had_credentials = True
        elif section == "secrets" and not is_script:
            # What git-secrets' hook looks for: patterns, and not the secrets themselves.
            yield from [setting] * (re.search(r"[\[|]", setting.value) is not None)
        elif not (re.fullmatch(_SECTIONS, section) or re.fullmatch(_HTTP, cleaned.name)):
            yield from [cleaned] * is_switch(cleaned.value)
        elif cleaned.name == "user.signingkey" or not (
            holds_credential(cleaned.value) or (is_script and cleaned != setting)
        ):
            yield cleaned
        elif is_script:
            # Left out, a filter would let a file be committed raw.
            refusal = _REFUSING.format(re.sub(r"[^\w.-]", "?", cleaned.name))
            yield Setting(cleaned.name, "!" * (section == "alias") + refusal)
            yield from [Setting(f"{name}.required", "true")] * (section == "filter")

    @property
    def remarks(self) -> tuple[Remark, ...]:
        return (
            Remark(When.LOGIN_FAILURE, _NO_LOGIN + cure(Grantable.SOCKET, SSH_AGENT)),
        ) * self._had_credentials

    def named_paths(self) -> Iterator[str]:
        for name, value in self.carried:
            if re.fullmatch(_NAMING_A_PATH, name):
                yield os.path.expanduser(value)

    def programs(self) -> Iterable[str]:
        scripts = [Setting("core.pager", value) for name, value in self.carried if name.startswith("alias.")]
        found = (
            targets.programs_of(each._replace(value=each.value.replace("$HOME/", "~/")))
            for each in (*self.carried, *scripts)
        )
        return [path for paths in found for path in paths if path.startswith("/")]


def _public_key(settings: list[Setting], disk: Disk) -> str | None:
    """In the form with which ssh's agent signs."""
    key = last_value(settings, "user.signingkey")
    if last_value(settings, "gpg.format") != "ssh" or not key:
        return None
    text = key.removeprefix("key::")
    if (path := os.path.expanduser(key).removesuffix(".pub") + ".pub").startswith("/"):
        text = os.fsdecode(read_or_empty(path)) if disk.depend_on_contents(path) else ""
    match = re.match(r"(ssh|ecdsa|sk)-\S+ [A-Za-z0-9+/=]+", text)
    return f"key::{match[0]}" if match else None
