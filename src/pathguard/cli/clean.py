"""`pathguard clean`"""

import os
import time
from argparse import Namespace

from pathguard.base.display import describe, in_units, printable, quoted, shell_word
from pathguard.base.locations import state_folder
from pathguard.base.state import existing_state, was_last_at
from pathguard.cli.output import paint, print_json, print_table
from pathguard.cli.project import root_of
from pathguard.cli.stderr import notify
from pathguard.guard.beneath import SEARCH, Owned
from pathguard.sandbox.state import inventory
from pathguard.sandbox.state.freeing import Outcome, Part, Report, clean
from pathguard.sandbox.state.inventory import Presence

_EXISTS = {Presence.EXISTS: True, Presence.GONE: False, Presence.UNKNOWN: None}
_PARTS = {Part.SCRATCH: "tmp, cache", Part.JOURNAL: "journal", Part.EVERYTHING: "all (aged out)"}


def run(options: Namespace) -> int:
    if options.root is not None and not options.journal:
        raise ValueError("--root names the project whose journal goes, so it needs --journal")
    if options.root == "":
        raise ValueError("--root needs a folder")
    top = os.path.realpath(state_folder())
    project = os.path.realpath(os.path.expanduser(root_of(options))) if options.journal else None
    journals = _folders_of(top, project) if project else []
    report = clean(top, journals, dry_run=options.dry_run)
    problems = [f"{quoted(path)} was not freed: {describe(error)}" for path, error in report.failures.items()]
    chosen = [outcome for outcome in report.outcomes if outcome.folder in journals]
    if project and any(outcome.is_in_use for outcome in chosen):
        problems.append(f"the journal of {quoted(project)} stays, since a command or a server is using it")
    if options.json:
        projects = list(map(_as_json, report.outcomes))
        print_json(
            {"dry_run": options.dry_run, "projects": projects, "freed": report.freed, "errors": problems}
        )
    else:
        _print_report(top, report, options.dry_run)
        if project and not any(outcome.is_in_use for outcome in chosen):
            print(_fate_of_journal(project, chosen, options.dry_run))
    for problem in problems:
        notify(problem)
    return 1 if problems else 0


def _folders_of(top: str, project: str) -> list[str]:
    """A deleted project is known only by its path, which several may have had in turn."""
    try:
        with Owned(os.open(project, SEARCH)) as descriptor:
            return list(filter(None, [existing_state(project, descriptor)]))
    except (FileNotFoundError, NotADirectoryError):
        pass
    if folders := [folder for folder in inventory.state_folders(top) if _was_at(folder, project)]:
        return folders
    raise ValueError(f"no project is known at {quoted(project)}; `pathguard clean --dry-run` lists them")


def _was_at(folder: str, project: str) -> bool:
    recorded = inventory.recorded_project(folder)
    return recorded == project if recorded else was_last_at(folder, project)


def _as_json(outcome: Outcome) -> dict[str, object]:
    return {
        "project": outcome.usage.project,
        "folder": outcome.folder,
        "exists": _EXISTS[outcome.usage.presence],
        "last_use": outcome.usage.last_use,
        "in_use": outcome.is_in_use,
        "sizes": outcome.sizes._asdict(),
        "parts": [part.value for part in outcome.parts],
        "freed": outcome.freed,
        "work_trees": [tree.path for tree in outcome.kept],
    }


def _print_report(top: str, report: Report, dry_run: bool) -> None:
    if not report.outcomes:
        print(f"No project has state in {printable(top)}.")
        return
    verb = "Would free" if dry_run else "Freed"
    heads = ("Project", "Folder", "Last use", "Journal", "Set aside", "tmp", "cache", verb)
    print_table([[paint(head, "bold") for head in heads], *map(_row, report.outcomes)], indent=0)
    total = sum(sum(outcome.sizes) for outcome in report.outcomes)
    print(f"\n{verb} {in_units(report.freed)} of {in_units(max(total, report.freed))} in {printable(top)}.")
    kept = [tree for outcome in report.outcomes for tree in outcome.kept]
    for path, inside in kept:
        where = f"{quoted(inside)}, which really lies in " * (inside != path)
        print(f"{'Would keep' if dry_run else 'Kept'} the git work tree {where}{shell_word(path)}")
    if kept:
        print("A work tree may hold uncommitted work. Remove its folder yourself when you are done with it.")


def _row(outcome: Outcome) -> list[str]:
    usage, sizes = outcome.usage, outcome.sizes
    parts = ", ".join(_PARTS[part] for part in outcome.parts)
    return [
        printable(usage.project or f"({os.path.basename(outcome.folder)})"),
        usage.presence.value,
        time.strftime("%Y-%m-%d", time.localtime(usage.last_use)),
        *(in_units(size) if size else "-" for size in (sizes.journal, sizes.aside, sizes.tmp, sizes.cache)),
        paint("nothing (in use)", "yellow") if outcome.is_in_use else parts or "-",
    ]


def _fate_of_journal(project: str, outcomes: list[Outcome], dry_run: bool) -> str:
    if not any({Part.JOURNAL, Part.EVERYTHING}.intersection(outcome.parts) for outcome in outcomes):
        return f"{printable(project)} has no journal."
    if dry_run:
        return f"The journal of {printable(project)} would go, and nothing in it could be rewound afterwards."
    return f"The journal of {printable(project)} is dropped: nothing in it can be rewound any more."
