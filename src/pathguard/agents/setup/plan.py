"""The new bytes of each of an agent's files, all worked out before any is written."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pathguard.agents.hooks.invocation import pathguard_argv
from pathguard.agents.setup import disk, receipts
from pathguard.agents.setup.catalogue import Agent, Files, files_of, former_files
from pathguard.agents.setup.errors import SettingsError
from pathguard.agents.setup.json_settings import JsonSettings, OpenCodeSettings
from pathguard.agents.setup.toml_settings import TomlSettings
from pathguard.base.display import printable, quoted


class Plan(NamedTuple):
    settings: list[disk.Change]
    receipts: list[disk.Change]


def plan(agent: Agent, root: str | None, *, remove: bool, with_server: bool) -> Plan:
    if not remove:
        _check_spelling(agent, root)
    result = _plan_for(files_of(agent, root), agent, root, remove, with_server)
    if remove and (former := former_files(agent, root)):
        for changes, more in zip(result, _plan_for(former, agent, root, remove, with_server), strict=True):
            planned = {change.file.target for change in changes}  # a link can make the two places one
            changes += [change for change in more if change.file.target not in planned]
    return result


def _plan_for(paths: Files, agent: Agent, root: str | None, remove: bool, with_server: bool) -> Plan:
    hook = disk.read(paths.hook, root)
    server = disk.read(paths.server, root) if with_server or remove else None
    if server and server.target == hook.target and server.path != hook.path:
        raise SettingsError(f"{printable(hook.path)} and {printable(server.path)} are one file")
    result = Plan([], [])
    for file in {file.path: file for file in (hook, server) if file}.values():
        stored = receipts.stored_for(file)
        receipt = {} if file.data is None else receipts.decode(stored.data)
        with opened(file, receipt) as settings:
            hooks = (
                settings
                if isinstance(settings, JsonSettings) and agent.event and file.path == paths.hook
                else None
            )
            serves = server is not None and file.path == paths.server
            if remove:
                if serves:
                    settings.remove_server()
                if hooks:
                    hooks.remove_hook(agent)
                text = settings.remainder()
            else:
                if not (settings.has_server() or (hooks and hooks.has_hook(agent))):
                    receipt.clear()  # left from entries that were taken out by hand
                if file.data is not None:
                    settings.note_blank()
                if hooks:
                    hooks.add_hook(agent, root)
                if serves:
                    settings.add_server(root)
                text = settings.text
        mark = BOM_UTF8 if (file.data or b"").startswith(BOM_UTF8) else b""
        after = None if text is None else mark + text.encode()
        if after != file.data and not (remove and file.data is None):
            result.settings.append(disk.Change(file, after))
            if (noted := None if remove else receipts.encode(receipt)) != stored.data:
                result.receipts.append(disk.Change(stored, noted))
    return result


@contextmanager
def opened(file: disk.File, receipt: receipts.Receipt) -> Iterator[JsonSettings | TomlSettings]:
    """A file's settings. Any error about them names the file."""
    try:
        in_json = OpenCodeSettings if re.search(r"/opencode\.jsonc?$", file.path) else JsonSettings
        yield (TomlSettings if file.path.endswith(".toml") else in_json)(_text(file), receipt)
    except SettingsError as error:
        raise SettingsError(f"{printable(file.path)}: {error}") from None


def _text(file: disk.File) -> str:
    data = file.data or b""
    if b"\0" in data:
        raise SettingsError("it is UTF-16 or not text; save it as UTF-8")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SettingsError(f"line {line} is not UTF-8; save the file as UTF-8") from None


def _check_spelling(agent: Agent, root: str | None) -> None:
    for path in (pathguard_argv()[0], root or ""):
        if re.search("[\ud800-\udfff]", path):
            raise SettingsError(f"{quoted(path)} is not UTF-8, so settings cannot name it")
        if mark := re.search(agent.expands, path):
            raise SettingsError(f"{agent.title} would take the {mark[0][0]} in {quoted(path)} for a variable")
