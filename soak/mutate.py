"""Remove each check in `guard/` and `policy/`, one at a time, and see that a test fails.

A mutant lives in a scratch copy. It runs only the tests that reach its line, cheapest first. The race
tests are left out, so that no mutant dies by luck. Without its checks the guard may act outside a test's
folder, so HOME and TMPDIR are scratch too, and root gives way to the user `nobody`.
"""

import argparse
import ast
import gc
import importlib
import json
import os
import pwd
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import coverage
import pytest

TOP = Path(__file__).resolve().parent.parent
SOURCE = TOP / "src" / "pathguard"
LAST_SURVIVORS = TOP / ".pytest_cache" / "surviving-mutants.json"
TIMED_OUT = 100  # an exit status that pytest does not use

CHECKS = re.compile(
    r"_?(check|require|judge|refuse)\w*|last_check|lstat|_stop|forestall_shadowing|parse_rules|segment_regex"
    r"|flock|acquire|enter_context"
)
FLAGS = re.compile(
    r"O_(NOFOLLOW|EXCL|NONBLOCK|NOCTTY|CLOEXEC)|NO_WAIT|_RESOLVE_\w+|_RENAME_NOREPLACE|no_follow"
)
LOCKS = re.compile(r".*\.(shared\(\)|alone\(\)|roots|_lock|_queue|_room|_counting)")
FILTERS = re.compile(r"not .*\)\.denied|stays_out_of\(writable_roots, program\)")

# Mutants that no test can tell from the original, each with the reason.
EXCUSED = {
    "guard/beneath.py birth_time: if statx(folder, os.fsencode(name), no_follow, wanted, found)": (
        "a second line of defence: a failed call leaves the mask at zero, which also means unknown"
    ),
}


class Mutant(NamedTuple):
    name: str  # holds no line number, so that an excuse outlives edits elsewhere
    file: str
    line: int  # a test that never gets here cannot notice the mutant. 0 if it runs on import
    source: bytes


class Cut(NamedTuple):
    label: str
    node: ast.expr | ast.stmt
    replacement: str
    line: int


def last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def refuses(statement: ast.stmt) -> bool:
    """A raise, or a return of nothing, of False or of an objection in words."""
    if not isinstance(statement, ast.Return):
        return isinstance(statement, ast.Raise)
    if isinstance(statement.value, ast.Constant):
        return statement.value.value is not True
    return statement.value is None or isinstance(statement.value, ast.JoinedStr)


def cuts(node: ast.AST, line: int) -> Iterator[Cut]:
    """The ways to take a check out of `node`, whose statement starts at `line`."""
    match node:
        case ast.If(test=test, body=[*_, last]) if refuses(last):
            either = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or)
            for condition in test.values if either and isinstance(test, ast.BoolOp) else [test]:
                text = ast.unparse(condition)  # still evaluated, since it may bind a name
                yield Cut(f"if {text}", condition, f"(({text}) and False)", last.lineno)
        case ast.Expr(value=ast.Call(func=function)) if CHECKS.fullmatch(last_name(function)):
            yield Cut(f"{last_name(function)}()", node, "pass", line)
        case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()) if FLAGS.fullmatch(last_name(node)):
            yield Cut(last_name(node), node, "0", line)
        case ast.keyword(arg="follow_symlinks" | "overwrite", value=ast.Constant(value=False) as value):
            yield Cut(f"{node.arg}=False", value, "True", line)
        case ast.withitem(context_expr=lock) if LOCKS.fullmatch(ast.unparse(lock)):
            yield Cut(f"with {ast.unparse(lock)}", lock, "__import__('contextlib').nullcontext()", line)
        case ast.UnaryOp() | ast.Call() if FILTERS.fullmatch(ast.unparse(node)):
            yield Cut(ast.unparse(node), node, f"(({ast.unparse(node)}) or True)", line)


def all_cuts(node: ast.AST, function: str = "", line: int = 0) -> Iterator[tuple[str, Cut]]:
    if isinstance(node, ast.FunctionDef):
        function = node.name
    if isinstance(node, ast.stmt) and function:
        line = node.lineno
    for cut in cuts(node, line):
        yield function or "module", cut
    for child in ast.iter_child_nodes(node):
        yield from all_cuts(child, function, line)


def mutants_of(path: Path) -> Iterator[Mutant]:
    source, file = path.read_bytes(), str(path.relative_to(SOURCE))
    starts = [0, 0, *accumulate(map(len, source.splitlines(keepends=True)))]
    seen: Counter[str] = Counter()
    for function, (label, node, replacement, line) in all_cuts(ast.parse(source)):
        assert node.end_lineno is not None and node.end_col_offset is not None
        start, end = starts[node.lineno] + node.col_offset, starts[node.end_lineno] + node.end_col_offset
        mutated = source[:start] + replacement.encode() + source[end:]
        ast.parse(mutated)  # a syntax error would pass for a kill
        name = f"{file} {function}: {label}"
        seen[name] += 1
        yield Mutant(name if seen[name] == 1 else f"{name} #{seen[name]}", file, line, mutated)


class Survey:
    """A pytest plugin that notes each test's lines and cost."""

    def __init__(self) -> None:
        self.tracer = coverage.Coverage(str(TOP / "lines"), include=f"{SOURCE}/*", config_file=False)
        self.costs: dict[str, float] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self.tracer.switch_context(item.nodeid)
        return (yield)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.costs[report.nodeid] = self.costs.get(report.nodeid, 0) + report.duration


class Selection:
    """A pytest plugin that runs just these tests, in this order."""

    def __init__(self, tests: list[str]) -> None:
        self.tests = tests

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        by_name = {item.nodeid: item for item in items}
        items[:] = [by_name[test] for test in self.tests]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        """Stop before the report, which is slow and can trip over what the failed test has patched."""
        if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            hung = str(call.excinfo.value).startswith("Timeout")
            os._exit(TIMED_OUT if hung else pytest.ExitCode.TESTS_FAILED)


def run_pytest(arguments: list[str], plugin: object) -> int:
    return pytest.main(["-qq", "-p", "pytest_timeout", "-p", "no:cacheprovider", *arguments], [plugin])


def survey(paths: list[str]) -> int:
    plugin = Survey()
    plugin.tracer.start()
    status = run_pytest(["--ignore=tests/guard/test_races.py", "-rfE", "--tb=short", *paths], plugin)
    plugin.tracer.stop()
    plugin.tracer.save()
    (TOP / "costs.json").write_text(json.dumps(plugin.costs))
    return status


def trial(tests: list[str], patience: int) -> int:
    sys.dont_write_bytecode = True
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    files = sorted({test.partition("::")[0] for test in tests})
    return run_pytest(["-x", f"--timeout={patience}", *files], Selection(tests))


def in_a_child(job: Callable[[], int]) -> int:
    """A fork has pytest loaded already, and pathguard not yet."""
    os.mkdir(os.environ["TMPDIR"])
    sys.stdout.flush()
    if (child := os.fork()) == 0:
        status = int(pytest.ExitCode.INTERNAL_ERROR)
        try:
            os.setpgid(0, 0)
            status = job()
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(status)
    try:
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)  # unreaped, so its group's number stays ours
    finally:
        os.killpg(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    remove(os.environ["TMPDIR"])
    return status


def remove(folder: str) -> None:
    """Tests leave closed folders, and trees too deep for `shutil`."""
    if subprocess.run(["rm", "-rf", folder], stderr=subprocess.DEVNULL).returncode:
        subprocess.run(["chmod", "-R", "u+rwx", folder], check=True)
        subprocess.run(["rm", "-rf", folder], check=True)


@cache
def tests_by_line(lines: coverage.CoverageData, path: Path) -> dict[int, list[str]]:
    return lines.contexts_by_lineno(str(path))


def survives(mutant: Mutant, lines: coverage.CoverageData, costs: dict[str, float], seconds: float) -> bool:
    path = SOURCE / mutant.file
    reaching = tests_by_line(lines, path).get(mutant.line, []) if mutant.line else costs
    tests = sorted(filter(None, reaching), key=costs.__getitem__)
    # The tests that were written for single checks go first.
    tests.sort(key=lambda test: "/test_checks.py" not in test)
    spent = accumulate((costs[test] for test in tests), initial=0.0)
    tests = [test for test, before in zip(tests, spent, strict=False) if before < seconds]
    if not tests:
        return True
    original = path.rename(TOP / "original.py")
    path.write_bytes(mutant.source)
    status = in_a_child(partial(trial, tests, 3 + int(5 * max(costs[test] for test in tests))))
    original.replace(path)
    if status == TIMED_OUT:
        print("hung    ", mutant.name)  # shown, since a stalled machine looks the same
        return False
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        print(f"No verdict, since pytest ended with status {status}:")
    return status != pytest.ExitCode.TESTS_FAILED


def work(options: argparse.Namespace) -> int:
    paths = sorted([*SOURCE.glob("guard/*.py"), *SOURCE.glob("policy/*.py"), *SOURCE.glob("base/links.py")])
    mutants = [mutant for path in paths for mutant in mutants_of(path)]
    stale = EXCUSED.keys() - {mutant.name for mutant in mutants}
    if options.files:
        mutants = [mutant for mutant in mutants if f"src/pathguard/{mutant.file}".endswith(options.files)]
    earlier = set(json.loads(LAST_SURVIVORS.read_text())) if LAST_SURVIVORS.exists() else set()
    if options.survivors:
        mutants = [mutant for mutant in mutants if mutant.name in earlier]
    if not mutants:
        sys.exit("There is no such mutant.")
    importlib.import_module("hypothesis.strategies")  # once, not in each fork
    if in_a_child(partial(survey, options.tests)):
        sys.exit("The tests fail without any mutant.")
    lines = coverage.CoverageData(str(TOP / "lines"))
    lines.read()
    costs = json.loads((TOP / "costs.json").read_text())
    gc.freeze()  # or each fork's first collection copies the whole heap
    control = Mutant("control", "__init__.py", 0, (SOURCE / "__init__.py").read_bytes())
    if not survives(control, lines, costs, options.seconds):
        sys.exit("The tests fail without any mutant, once they are reordered.")
    alive = set()
    for mutant in mutants:
        if survives(mutant, lines, costs, options.seconds):
            alive.add(mutant.name)
            print("excused " if mutant.name in EXCUSED else "SURVIVED", mutant.name)
    killed = {mutant.name for mutant in mutants} - alive
    for name in sorted(stale | (killed & EXCUSED.keys())):
        print("needs no excuse:", name)
    unexcused = alive - EXCUSED.keys()
    LAST_SURVIVORS.write_text(json.dumps(sorted((earlier - killed - alive) | unexcused)))
    print(
        f"{len(mutants)} mutants: {len(killed)} killed, {len(alive - unexcused)} excused, "
        f"{len(unexcused)} surviving"
    )
    return 1 if unexcused else 0


def work_in(scratch: Path) -> int:
    for name in ("src", "tests"):
        shutil.copytree(TOP / name, scratch / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(TOP / "pyproject.toml", scratch)
    record = scratch / LAST_SURVIVORS.relative_to(TOP)
    for folder in (scratch / "soak", scratch / "home", record.parent):
        folder.mkdir()
    script = shutil.copy(__file__, scratch / "soak")
    if LAST_SURVIVORS.exists():
        shutil.copy(LAST_SURVIVORS, record)
    environment = {
        "PATH": os.defpath,
        "LANG": "C.UTF-8",
        "HOME": str(scratch / "home"),
        "TMPDIR": str(scratch / "tmp"),
        "PYTHONPATH": f"{scratch / 'src'}:{sysconfig.get_path('purelib')}",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    run = partial(subprocess.run, cwd=scratch, env=environment)
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        subprocess.run(["chown", "-R", f"{nobody.pw_uid}:{nobody.pw_gid}", scratch], check=True)
        run = partial(run, user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
    arguments = [script, *sys.argv[1:], "--in-copy"]
    try:
        status = run([sys.executable, *arguments]).returncode
    except PermissionError:  # an interpreter below root's home
        status = run(["/usr/bin/python3", *arguments]).returncode
    if record.exists():
        LAST_SURVIVORS.parent.mkdir(exist_ok=True)
        LAST_SURVIVORS.write_bytes(record.read_bytes())
    return status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="mutate only these, such as guard/bulk.py")
    parser.add_argument("--survivors", action="store_true", help="only the mutants that survived last time")
    parser.add_argument("--tests", nargs="+", default=["tests/guard", "tests/policy"], metavar="PATH")
    parser.add_argument("--seconds", type=float, default=15, help="test time after which a mutant survives")
    parser.add_argument("--in-copy", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.files = tuple(options.files)
    if options.in_copy:
        return work(options)
    scratch = os.path.realpath(tempfile.mkdtemp(prefix="mutants-"))
    try:
        return work_in(Path(scratch))
    finally:
        remove(scratch)


if __name__ == "__main__":
    sys.exit(main())
