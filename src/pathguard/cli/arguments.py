"""The command line's grammar and help."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

from pathguard import __version__
from pathguard.base.display import printable
from pathguard.cli import USAGE_ERROR, failure_status

_WITH_HOOKS = ("claude", "codex", "gemini", "cursor")
_RUN_INSIDE = ("claude", "codex", "gemini", "opencode")
_SHELLS = ("bash", "zsh", "fish")


class _Formatter(argparse.HelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, width=78)  # left to find the width, argparse imports shutil: 5 ms


def parse(argv: list[str]) -> argparse.Namespace:
    class Parser(argparse.ArgumentParser):
        def error(self, message: str) -> NoReturn:
            self.exit(failure_status(argv), f"{self.prog}: {printable(message)}\nTry '{self.prog} --help'.\n")

        def _check_value(self, action: argparse.Action, value: str) -> None:
            if action.choices is not None and value not in action.choices:
                from pathguard.cli import mistakes

                if advice := mistakes.about_choice(action, value, argv, _RUN_INSIDE, _WITH_HOOKS):
                    self.error(f"invalid choice: {value!r}. {advice}")
            super()._check_value(action, value)

    if argv[:1] == ["help"]:
        argv = [*argv[1:2], "--help"]
    # Each command's parser takes time to make, so only the one that is named is made.
    parser, commands = grammar(argv[:1] if argv and argv[0] in _COMMANDS else (), Parser)
    if not argv:
        parser.print_help(sys.stderr)
        parser.exit(USAGE_ERROR)
    options, end = argparse.Namespace(), len(argv)
    if argv[0] == "agent":
        own = argv[(end := _agents_own(commands["agent"], argv)) :]
        options.argv = own[1:] if own[:1] == ["--"] else own
    options, unknown = parser.parse_known_args(argv[:end], options)
    if unknown:  # left to argparse, this would point to the help that has none of the command's flags
        from pathguard.cli import mistakes

        command = commands[options.command]
        command.error(mistakes.about_unknown(unknown, command._option_string_actions, options.command))
    return options


def grammar(
    only: Sequence[str] = (), kind: type[argparse.ArgumentParser] = argparse.ArgumentParser
) -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """pathguard's parser, and by name those of its commands: the ones in `only`, or else all."""
    parser = kind(
        prog="pathguard",
        description="Keep an AI coding agent inside its project folder.",
        epilog="To see it work, run 'pathguard demo'. In a project, start with 'pathguard agent claude' or "
        "'pathguard run -- CMD'. 'pathguard COMMAND --help' describes each command.",
        formatter_class=_Formatter,
        allow_abbrev=False,  # an abbreviation that works today would break when a flag is added
    )
    parser.add_argument("--version", action="version", version=f"pathguard {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in only or _COMMANDS:
        summary, details, add_arguments = _COMMANDS[name]
        description = f"{summary[0].upper()}{summary[1:]}. {details}"
        add_arguments(
            commands.add_parser(
                name, help=summary, description=description, formatter_class=_Formatter, allow_abbrev=False
            )
        )
    return parser, commands.choices


def _root(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--root",
        metavar="DIR",
        help="the project (default: the nearest folder upward with a pathguard.toml or .git, else this one)",
    )


def _file_policy(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("which files can be reached (added to the policy files)")
    _root(group)
    for flag, metavar, text in (
        ("--deny", "PATTERN", "forbid reading and writing; gitignore syntax, so '!PATTERN' lifts a rule"),
        ("--protect", "PATTERN", "allow reading, and forbid changes"),
        ("--allow-read", "PATH", "allow reading this folder or file outside the project"),
        ("--allow-write", "PATH", "allow reading and writing this folder or file outside the project"),
    ):
        group.add_argument(flag, metavar=metavar, action="append", default=[], help=text)
    group.add_argument("--read-only", action="store_true", help="forbid every change, in the project too")


def _sandbox(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what commands in the sandbox get")
    group.add_argument(
        "--env",
        metavar="NAME",
        action="append",
        default=[],
        help="pass a variable in: a name, a pattern such as 'NODE_*', or NAME=VALUE",
    )
    for flag, metavar, text in (
        ("--allow-host", "HOST", "let commands reach it: example.com, '*.example.com:8443', @pypi, or '*'"),
        ("--host-port", "PORT", "let commands reach this port on the host's loopback"),
        ("--publish", "PORT", "show this port of the sandbox on the host's loopback"),
        ("--dotenv", "PATTERN", "give commands these keys of the denied env files, such as 'VITE_*'"),
        ("--secret", "NAME=HOSTS", "let commands use a variable at these hosts, without seeing its value"),
        ("--allow-socket", "PATH", "let commands connect to this socket of the host's"),
        ("--allow-device", "PATH", "let commands use this device, or this folder of devices"),
    ):
        group.add_argument(flag, metavar=metavar, action="append", default=[], help=text)
    group.add_argument(
        "--ssh-agent", action="store_true", help="let commands sign with the keys in ssh's agent"
    )
    group.add_argument("--timeout", metavar="TIME", help="end a command after this long, such as 90 or 10m")
    group.add_argument(
        "--backend",
        choices=("namespaces", "landlock"),
        help="how the sandbox is built (default: the first that works here)",
    )
    group.add_argument(
        "--waive",
        choices=("deny", "hosts"),
        action="append",
        default=[],
        help="under Landlock, go without hiding denied files, or without filtering by host",
    )
    group.add_argument(
        "--no-broker",
        action="store_true",
        help="let commands change files directly; new protected names are then reported, not prevented",
    )


def _journal(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-journal", dest="journal", action="store_false", help="keep no record for log, undo and rewind"
    )


def _json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def _check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a relative one starts at the project root")
    access = parser.add_mutually_exclusive_group()
    for name, text in (("write", "writing"), ("delete", "removing or moving away")):
        access.add_argument(
            f"--{name}",
            dest="access",
            action="store_const",
            const=name,
            help=f"ask about {text}, not reading",
        )
    parser.set_defaults(access="read")
    _json(parser)
    _file_policy(parser)


def _demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tries",
        metavar="N",
        type=_positive,
        default=20_000,
        help="raced reads for each method (default: 20000)",
    )
    _json(parser)


def _serve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="*", help="the project, then more writable folders")
    parser.add_argument("--shell", action="store_true", help="also offer run_command, in the sandbox")
    _journal(parser)
    _file_policy(parser)
    _sandbox(parser)


def _run(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [--] CMD [ARG ...]"
    parser.add_argument("argv", metavar="CMD", nargs=argparse.REMAINDER, help="a program and its arguments")
    parser.add_argument(
        "--cwd", metavar="DIR", help="start here (default: this folder if it is reachable, else the project)"
    )
    parser.add_argument("--report-cwd", type=_positive, help=argparse.SUPPRESS)  # for the hook's own use
    parser.add_argument("--publish-when-served", action="store_true", help=argparse.SUPPRESS)  # likewise
    _journal(parser)
    _file_policy(parser)
    _sandbox(parser)


def _policy(parser: argparse.ArgumentParser) -> None:
    _json(parser)
    _file_policy(parser)


def _agent_name(parser: argparse.ArgumentParser, names: tuple[str, ...]) -> None:
    parser.add_argument("agent", metavar="AGENT", choices=names, help=", ".join(names))


def _agent(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] AGENT [options] [--] [ARG ...]"
    _agent_name(parser, _RUN_INSIDE)
    _journal(parser)
    _file_policy(parser)
    _sandbox(parser)


def _agents_own(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    """Where the agent's own arguments start: after its name, and any of pathguard's flags next to it."""
    flags, at, is_named = parser._option_string_actions, 1, False
    while at < len(argv):
        flag, has_value, _ = argv[at].partition("=")
        if flag in flags and not (is_named and flag in ("-h", "--help")):
            at += 1 if has_value or flags[flag].nargs == 0 else 2
        elif is_named:
            break
        else:
            is_named, at = flag in _RUN_INSIDE, at + 1
    return at


def _hook(parser: argparse.ArgumentParser) -> None:
    _agent_name(parser, _WITH_HOOKS)
    _journal(parser)
    _file_policy(parser)
    _sandbox(parser)


def _init(parser: argparse.ArgumentParser) -> None:
    _agent_name(parser, (*_WITH_HOOKS, "opencode"))
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--user", action="store_true", help="for all of your projects")
    _root(where)
    parser.add_argument("--dry-run", action="store_true", help="show the change without making it")
    parser.add_argument("--remove", action="store_true", help="take pathguard out of the settings")


def _log(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--refusals", action="store_true", help="only what was refused or set aside")
    parser.add_argument("--since", metavar="TIME", help="such as 10m, 14:30 or 2026-03-01")
    parser.add_argument("--path", metavar="PATH", help="only entries about this file or folder")
    parser.add_argument(
        "-n",
        "--limit",
        metavar="N",
        type=_positive,
        help="show the last N (default: 50, or all with --since)",
    )
    parser.add_argument("-f", "--follow", action="store_true", help="keep printing new entries")
    _json(parser)
    _file_policy(parser)


def _diff(parser: argparse.ArgumentParser) -> None:
    _entries(parser, "a number from 'pathguard log' (default: the latest change)", "every change")
    parser.add_argument("--stat", action="store_true", help="only each file's name and count of lines")
    _file_policy(parser)


def _undo(parser: argparse.ArgumentParser) -> None:
    _entries(
        parser,
        "a number from 'pathguard log' (default: a file tool's latest change)",
        "every change of the file tools",
    )
    _force(parser)
    _file_policy(parser)


def _rewind(parser: argparse.ArgumentParser) -> None:
    _entries(
        parser, "this entry of 'pathguard log' and all after it (default: the latest change)", "every change"
    )
    parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")
    _force(parser)
    _file_policy(parser)


def _entries(parser: argparse.ArgumentParser, by_id: str, by_time: str) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("id", metavar="ID", nargs="?", type=_positive, help=by_id)
    which.add_argument("--since", metavar="TIME", help=f"{by_time} since then, such as 10m or 14:30")


def _force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force",
        action="store_true",
        help="overwrite later changes (the journal keeps them), and skip what the journal did not keep",
    )


def _trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--revoke", action="store_true", help="take the trust back")
    _root(parser)


def _allow(parser: argparse.ArgumentParser) -> None:
    from pathguard.base.cures import Grantable

    kinds = [kind.value for kind in Grantable]
    parser.add_argument("kind", metavar="KIND", nargs="?", choices=kinds, help=", ".join(kinds))
    parser.add_argument(
        "values",
        metavar="VALUE",
        nargs="*",
        help="what to grant, such as @npm, 5432, a path or a variable's name",
    )
    parser.add_argument("--remove", action="store_true", help="take that grant back")
    _root(parser)


def _clean(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="only show; free nothing")
    parser.add_argument(
        "--journal",
        action="store_true",
        help="also drop this project's journal; nothing in it can be rewound afterwards",
    )
    parser.add_argument(
        "--root", metavar="DIR", help="with --journal: another project, whose folder may have been deleted"
    )
    _json(parser)


def _completion(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", metavar="SHELL", choices=_SHELLS, help=", ".join(_SHELLS))


_COMMANDS = {
    "agent": (
        "run a whole coding agent in the sandbox, with your settings and login",
        "The arguments after pathguard's own go to the agent. Exits as 'run' does.",
        _agent,
    ),
    "run": (
        "run a command in the sandbox",
        "Exits as the command does, or 124 if it timed out, or 125 if pathguard failed.",
        _run,
    ),
    "allow": (
        "grant this project one more host, port, file, socket, device or variable",
        "With no arguments, it lists the grants and offers the recent refusals. A grant needs no 'trust'.",
        _allow,
    ),
    "log": (
        "list the changes, commands and refusals",
        "With --follow, --json prints one object a line.",
        _log,
    ),
    "diff": ("show a change as a unified diff", "", _diff),
    "rewind": (
        "take back what an agent changed, by command, tool or its own editor",
        "Run again, it goes further back. It stops rather than overwrite your own changes, unless you pass "
        "--force. A rewind can itself be taken back.",
        _rewind,
    ),
    "undo": (
        "take back one entry, or a file tool's latest change",
        "Run again, it goes further back. It passes over commands unless given an ID; 'rewind' does not.",
        _undo,
    ),
    "init": ("set a coding agent up with pathguard's hook and tools", "Other settings are kept.", _init),
    "hook": (
        "answer a coding agent's hooks, before and after a tool call",
        "The agent runs this, with JSON on standard input. "
        "Without --root, the project is the folder that the agent was started in.",
        _hook,
    ),
    "serve": (
        "offer the file tools to an MCP client, on standard input and output",
        "Without a DIR, the folders are the client's roots, or else the project around this folder.",
        _serve,
    ),
    "check": (
        "show where each path leads, link by link, and whether it is allowed",
        "Exits 0 if all are allowed, 1 if not.",
        _check,
    ),
    "policy": ("show the merged policy, and where each rule was written", "", _policy),
    "trust": (
        "accept the project's pathguard.toml as it is now",
        "Until then, and after any change to it, the file can restrict the agent but grant it nothing.",
        _trust,
    ),
    "doctor": (
        "try each wall of the sandbox on this machine",
        "Says what holds, and gives the fix for what does not.",
        _policy,
    ),
    "clean": (
        "show what is kept for each project, and free what is safe to free",
        "It frees the commands' /tmp and caches, and all that is kept for a project that is long unused. "
        "A project that is in use is left alone, and so is a git work tree in /tmp.",
        _clean,
    ),
    "demo": (
        "watch pathguard refuse escapes and rewind an accident, in a scratch folder",
        "Exits 0 if all that could be tried on this machine held, 1 if not.",
        _demo,
    ),
    "completion": (
        "print a script that completes pathguard's commands and flags in your shell",
        'Add eval "$(pathguard completion bash)" to ~/.bashrc, the same with zsh to ~/.zshrc after compinit, '
        "or 'pathguard completion fish | source' to ~/.config/fish/config.fish.",
        _completion,
    ),
}
