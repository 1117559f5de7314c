"""Builds, tests and commits real projects under the default policy and unconfined, and compares.

Needs Debian 12, with node and npm in /usr/bin or /usr/local/bin. Exits 1 if under 95% of the jobs are
the same (90% under Landlock), if any differs in silence, or if a project does not work unconfined.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

import jobs
import projects
import report
import sources
from workspace import SYSTEM_PATH, WorkError, Workspace


def parse(known: list[projects.Project]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", metavar="NAME", choices=[each.name for each in known], help="these projects")
    add("--language", nargs="+", type=str.lower, choices=sorted({each.language.lower() for each in known}))
    add(
        "--work",
        type=Path,
        metavar="DIR",
        default=Path(f"/var/tmp/pathguard-compat-{os.geteuid()}"),
        help="holds the set-up projects and the logs between runs (default: %(default)s)",
    )
    add("--control", action="store_true", help="run unconfined twice, which must show no difference")
    add("--backend", choices=list(report.TARGETS), default="namespaces")
    add("--install", action="store_true", help="install the Debian packages that are missing")
    return parser.parse_args()


def check_system(chosen: list[projects.Project], install: bool) -> None:
    missing = sources.missing_packages(
        ["dpkg-dev", "git", *(name for each in chosen for name in each.packages)]
    )
    if missing and not install:
        raise WorkError(f"Pass --install, or install these Debian packages: {' '.join(missing)}")
    if missing:
        sources.install_packages(missing)
    if any(each.language == "Node" for each in chosen) and not shutil.which("npm", path=SYSTEM_PATH):
        raise WorkError(f"npm is not in {SYSTEM_PATH}.")


def compare(
    work: Workspace, project: projects.Project, backend: str, control: bool
) -> list[report.Comparison]:
    if not work.is_set_up(project):
        progress("setting up; ")
        work.set_up(project)
    pathguard = [str(Path(sys.executable).with_name("pathguard")), "run", "--backend", backend, "--"]
    # First, so that it gains nothing from what the unconfined side leaves outside the home, as in /tmp.
    tried = jobs.run_side(work, project, *(("control", []) if control else ("sandboxed", pathguard)))
    unconfined = jobs.run_side(work, project, "unconfined", [])
    comparisons: list[report.Comparison] = []
    for job in unconfined:
        follows = any(each.verdict == "explained" for each in comparisons)
        comparisons.append(each := report.Comparison(project, job, tried[job], unconfined[job], follows))
        if each.flaw:
            raise WorkError(f"{each.flaw}: see {work.logs(project)}")
    return comparisons


def progress(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)


def main() -> int:
    known = projects.load()
    args = parse(known)
    chosen = [
        each
        for each in known
        if (not args.only or each.name in args.only)
        and (not args.language or each.language.lower() in args.language)
    ]
    try:
        check_system(chosen, args.install)
        work = Workspace(args.work)
    except WorkError as error:
        print(error, file=sys.stderr)
        return 2

    comparisons, broken = [], {}
    for project in chosen:
        progress(f"{project.name}: ")
        try:
            results = compare(work, project, args.backend, args.control)
        except WorkError as error:
            broken[project.name] = str(error)
            progress(f"{error}\n")
            continue
        comparisons += results
        summaries = (
            f"{each.job} {each.verdict} ({each.tried.seconds:.1f} s, {each.unconfined.seconds:.1f} s)"
            for each in results
        )
        progress(", ".join(summaries) + "\n")
    progress(f"Logs: {work.root / 'logs'}\n\n")
    met = report.show(comparisons, broken, report.TARGETS[args.backend])
    # The margin is for the sandbox. A control that differs at all shows a fault in the list.
    return 0 if met and not (args.control and any(each.differences for each in comparisons)) else 1


if __name__ == "__main__":
    sys.exit(main())
