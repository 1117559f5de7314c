"""`pathguard doctor`"""

from argparse import Namespace

from pathguard.base.display import printable
from pathguard.base.errors import PolicyError
from pathguard.cli.doctor import agents, state
from pathguard.cli.doctor.hard_links import find_hard_links
from pathguard.cli.doctor.walls import Backend, Report, examine
from pathguard.cli.output import paint, print_json, print_table
from pathguard.cli.project import layers_of, root_of
from pathguard.git.config import Configs, last_value
from pathguard.git.program import Git
from pathguard.policy.layers import Layers

_BACKENDS: tuple[Backend, ...] = ("namespaces", "landlock")

_COLOURS = {
    "holds": "green",
    "works": "green",
    "untested": "dim",
    "known gap": "yellow",
    "OPEN": "red",
    "BROKEN": "red",
}


def run(options: Namespace) -> int:
    layers = _layers(options)
    roots = [root.path for root in layers.roots if root.writable] if layers else []
    wants_broker = layers.wants_broker if layers else True
    reports = {backend: examine(backend, roots, wants_broker=wants_broker) for backend in _BACKENDS}
    chosen = next((backend for backend, report in reports.items() if report.works), None)
    hard_links = find_hard_links(roots)
    advice = _git_advice(roots)
    set_up = agents.examine(options)
    total = state.examine()
    if options.json:
        print_json(
            {
                "backend": chosen,
                "backends": {backend: report._asdict() for backend, report in reports.items()},
                "hard_links": [found._asdict() for found in hard_links],
                "agents": [status._asdict() for status in set_up],
                "state": total._asdict(),
                "advice": advice,
            }
        )
    else:
        for backend, report in reports.items():
            _print_report(backend, report)
        agents.print_report(set_up)
        state.print_report(total)
        for found in hard_links:
            print(paint("Hard links", "yellow"), f"in {printable(found.folder)}: {found.files},", end=" ")
            print(f"such as {printable(found.example)}.\n  ", end="")
            print(f"Without the broker, a write to one lands outside too. {found.cure}\n")
        for line in advice:
            print(paint("Advice:", "yellow"), line, end="\n\n")
        print(f"The best backend that works here is {chosen}." if chosen else "No backend works here.")
    return 0 if chosen else 1


def _print_report(backend: str, report: Report) -> None:
    print(
        f"{paint(backend, 'bold')}:",
        paint("works", "green") if report.works else paint("does not work", "red"),
    )
    width = max(map(len, _COLOURS))  # the same for every backend, so that their columns line up
    print_table([[paint(state.ljust(width), _COLOURS[state]), wall] for wall, state in report.walls.items()])
    for label, lines in (
        ("Broker", [report.broker]),
        ("Error", [report.error]),
        ("Falls short", report.unenforced),
        ("Fix", report.fixes),
    ):
        for line in filter(None, lines):
            print(f"  {label}: {printable(line)}")
    print()


def _layers(options: Namespace) -> Layers | None:
    try:
        root_of(options)
    except PolicyError:  # outside any project there is still a machine to examine
        return None
    return layers_of(options)


def _git_advice(writable_roots: list[str]) -> list[str]:
    files = Configs(Git(writable_roots)).of_user().values()
    if (
        last_value((setting for settings in files for setting in settings), "safe.barerepository")
        == "explicit"
    ):
        return []
    return [
        "A command can shape a folder like a bare repository, whose config git would obey when run there. "
        "Stop that: `git config --global safe.bareRepository explicit`."
    ]
