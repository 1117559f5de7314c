"""The command line's grammar and help."""

import argparse
import sys
from typing import NoReturn

from pathguard import __version__
from pathguard.cli import USAGE_ERROR
from pathguard.policy.display import printable


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(USAGE_ERROR, f"{self.prog}: {printable(message)}\nTry '{self.prog} --help'.\n")


def parse(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="pathguard",
        description="Keep an AI coding agent inside its project folder.",
        epilog="Start with 'pathguard demo'. 'pathguard COMMAND --help' tells more of each command.",
        allow_abbrev=False,  # an abbreviation that works today would break when a flag is added
    )
    parser.add_argument("--version", action="version", version=f"pathguard {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (summary, details, add_arguments) in _COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}. {details}"
        command = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        if argv[:1] == [name]:
            add_arguments(command)
    if not argv:
        parser.print_help(sys.stderr)
        parser.exit(USAGE_ERROR)
    return parser.parse_args(argv)


def _root(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--root",
        metavar="DIR",
        help="the project (default: the nearest folder upward with a pathguard.toml or .git, else this one)",
    )


def _file_policy(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("file policy, added to the policy files")
    _root(group)
    for flag, metavar, text in (
        ("--deny", "PATTERN", "no reading or writing; gitignore syntax, so '!PATTERN' lifts a rule"),
        ("--protect", "PATTERN", "reading only"),
        ("--allow-read", "DIR", "another root, read-only"),
        ("--allow-write", "DIR", "another root, writable"),
    ):
        group.add_argument(flag, metavar=metavar, action="append", default=[], help=text)
    group.add_argument("--read-only", action="store_true", help="change nothing, in any root")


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
        "--tries", metavar="N", type=_positive, default=20_000, help="raced reads for each method (20000)"
    )
    _json(parser)


def _serve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="*", help="the project, then more writable roots")
    _file_policy(parser)


def _policy(parser: argparse.ArgumentParser) -> None:
    _json(parser)
    _file_policy(parser)


def _trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--revoke", action="store_true", help="take the trust back")
    _root(parser)


_COMMANDS = {
    "check": (
        "show where each path lands, link by link, and the verdict",
        "Exits 0 if all are allowed, 1 if not.",
        _check,
    ),
    "demo": (
        "try three ways of checking a path, live, in a scratch folder",
        "Exits 0 if the guard held.",
        _demo,
    ),
    "serve": (
        "offer the file tools to an MCP client, on standard input and output",
        "Without a DIR, the folders are the client's roots, or else the project around this folder.",
        _serve,
    ),
    "policy": ("show the merged policy, and where each rule was written", "", _policy),
    "trust": (
        "accept the project's pathguard.toml as it is now",
        "Until then, and after any change to it, the file can only tighten the policy.",
        _trust,
    ),
}
