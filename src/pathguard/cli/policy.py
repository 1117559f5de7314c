"""`pathguard policy`"""

from argparse import Namespace
from itertools import groupby

from pathguard.base.display import printable
from pathguard.cli.output import as_written, paint, print_json, print_table
from pathguard.cli.project import layers_of
from pathguard.cli.stderr import notify
from pathguard.policy import defaults
from pathguard.policy.model import TABLE_OF, dotted, settings
from pathguard.policy.rulebook import Rulebook
from pathguard.policy.rules import OWN_FILES
from pathguard.policy.values import items
from pathguard.sandbox.view.environment import BASE_VARIABLES
from pathguard.sandbox.view.home.table import VARIABLES

_SHOWN_AS_ROOTS = ("read", "write", "read_only")


def run(options: Namespace) -> int:
    layers = layers_of(options)
    rulebook = Rulebook(layers)
    entries: dict[str, list[tuple[object, str]]] = {key: [] for key in TABLE_OF if key not in _SHOWN_AS_ROOTS}
    for source, policy, _ in layers.every:
        for key, value in settings(policy).items():
            if key in entries:
                entries[key] += [
                    (str(item) if isinstance(item, tuple) else item, source) for item in items(value)
                ]
    entries["deny"] += [(path, OWN_FILES) for path in (rulebook.own.config, rulebook.own.state)]
    rules = rulebook.for_changing()
    for path in (*rules.pointed.protected, *sorted(rules.pointed.git_folders)):
        match = rules.place(path, True).protected
        if match and match.path == path and not path.endswith("/.git"):
            entries["protect"].append((path, match.pattern.source.removeprefix(f"{defaults.SOURCE}, ")))
    entries["env"][:0] = [
        (name, defaults.SOURCE) for name in (*sorted({*BASE_VARIABLES, *VARIABLES}), "LC_*")
    ]
    for notice in layers.notices:
        notify(notice)
    if options.json:
        print_json(
            {"project": layers.project, "roots": [root._asdict() for root in (*layers.roots, *layers.files)]}
            | {
                key: [{"value": item, "source": source} for item, source in found]
                for key, found in entries.items()
            }
            | {"notices": layers.notices}
        )
        return 0
    print(paint("roots", "bold"))
    print_table(
        [
            [printable(path), "read, write" if writable else "read", paint(printable(source), "dim")]
            for path, writable, source in (*layers.roots, *layers.files)
        ]
    )
    for key, found in entries.items():
        if found:
            print(paint(f"\n{dotted(key)}", "bold"))
        for source, group in groupby(found, key=lambda entry: entry[1]):
            print(f"  {paint(printable(source), 'dim')}")
            _print_wrapped([as_written(item) for item, _ in group])
    if not (layers.hosts or entries["host_ports"]):
        print(paint("\nnetwork", "bold"), "\n  closed")
    print("\nCommands can also read the system's folders, and your tools with their caches and settings.")
    return 0


def _print_wrapped(words: list[str], width: int = 76) -> None:
    line = ""
    for word in words:
        if line and len(line) + len(word) > width:
            print(f"  {line}")
            line = ""
        line += f"  {word}"
    print(f"  {line}")
