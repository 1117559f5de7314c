"""`pathguard serve`"""

import asyncio
import os
import signal
from argparse import Namespace
from contextlib import ExitStack

from pathguard.base.display import quoted
from pathguard.base.errors import PolicyError
from pathguard.base.locations import home_folder
from pathguard.base.paths import contains
from pathguard.cli import USAGE_ERROR, extra
from pathguard.cli.project import assigned_variables, layers_of
from pathguard.cli.stderr import notify
from pathguard.guard.api import guard_for
from pathguard.journal.api import Journal
from pathguard.policy import enclosure
from pathguard.sandbox.api import Sandbox
from pathguard.tools.api import Tools, offered


def run(options: Namespace) -> int:
    if not extra.has_mcp():
        notify(f"serve needs the `mcp` extra. {extra.HOW_TO_INSTALL}")
        return USAGE_ERROR
    for_commands = (
        "env",
        "timeout",
        "backend",
        "waive",
        "allow_host",
        "host_port",
        "no_broker",
        "publish",
        "dotenv",
        "allow_socket",
        "allow_device",
        "secret",
        "ssh_agent",
    )
    if not options.shell and (given := next((name for name in for_commands if getattr(options, name)), None)):
        notify(f"--{given.replace('_', '-')} is about commands, so it needs --shell")
        return USAGE_ERROR
    if enclosure.is_enclosed():  # the walls are up already, and each change is journaled outside them
        if options.shell:
            notify("inside `pathguard agent` there is no run_command. The agent's own shell is confined")
        options.shell = options.journal = False
    with ExitStack() as held:
        _serve(options, held)
    return 0


def _serve(options: Namespace, held: ExitStack) -> None:
    tools = None
    if options.root is not None:
        tools = _tools(options, held, [options.root, *_usable(options.folders)])
    elif options.folders:
        tools = _tools(options, held, _usable(options.folders, required=True))

    def for_roots(roots: list[str]) -> Tools:
        wide = [root for root in roots if contains(os.path.realpath(root), home_folder())]
        for root in wide:
            notify(f"skipped the client's root {quoted(root)}: it holds the whole home folder")
        folders = _usable([root for root in roots if root not in wide], required=bool(roots))
        return _tools(options, held, folders)

    from pathguard.agents.mcp_server import ToolServer

    # The SDK reads standard input in a thread that Ctrl-C cannot interrupt.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    table = tools.table if tools else offered(writing=not options.read_only, commands=options.shell)
    asyncio.run(ToolServer(table, tools, for_roots, on_forget=held.close).serve())


def _usable(folders: list[str], *, required: bool = False) -> list[str]:
    """A missing folder, such as an unplugged disk, does not take the others down."""
    usable = []
    for folder in folders:
        if os.path.isdir(os.path.expanduser(folder)):
            usable.append(folder)
        else:
            notify(f"skipped {quoted(folder)}: it is not a folder")
    if required and not usable:
        raise PolicyError("none of the folders can be used; name one, as in: pathguard serve DIR")
    return usable


def _tools(options: Namespace, held: ExitStack, folders: list[str]) -> Tools:
    roots = {"root": folders[0] if folders else None, "allow_write": [*folders[1:], *options.allow_write]}
    guard = guard_for(layers_of(Namespace(**vars(options) | roots)))
    journal = held.enter_context(Journal(guard)) if options.journal else None
    if not options.shell:
        return Tools(guard, journal=journal)
    sandbox = held.enter_context(Sandbox(guard, backend=options.backend, waive=options.waive))
    return Tools(guard, sandbox=sandbox, journal=journal, env=assigned_variables(options))
