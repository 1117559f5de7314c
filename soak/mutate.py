"""Remove each check of the guard, the policy and the broker, one at a time, and see that a test fails.

A mutant lives in a scratch copy. First the tests run once, with a probe at each check. A mutant then runs
only the tests in which its check made a difference, cheapest first. The race tests are left out, so that no
mutant dies by luck. Without its checks pathguard may act outside a test's folder, so HOME and TMPDIR are
scratch too, and root gives way to the user `nobody`.
"""

import argparse
import ast
import compileall
import gc
import importlib.util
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
import time
import traceback
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import pytest

TOP = Path(__file__).resolve().parent.parent
SOURCE = TOP / "src" / "pathguard"
LAST_SURVIVORS = TOP / ".pytest_cache" / "surviving-mutants.json"
TIMED_OUT = 100  # an exit status that pytest does not use
RACE_TESTS = "--ignore-glob=*/test_rac*.py"
SINGLE_CHECKS = re.compile(r"/test_(checks|commands|content_checks|decisions)\.py")


class Part(NamedTuple):
    files: tuple[str, ...]  # patterns, below src/pathguard
    tests: tuple[str, ...]  # likewise, below tests


GUARD = Part(("guard/*.py", "policy/*.py", "base/links.py"), ("guard", "policy"))
# Not the checks on signals, sockets, terminals and shared memory: what lies behind those is not scratch.
COMMANDS = Part(
    (
        "policy/commands.py", "git/harmless.py", "sandbox/checks.py",
        *(f"sandbox/broker/{name}.py" for name in (
            "judge", "rules", "made", "changes", "moves", "metadata", "staging", "unsharing", "shortcuts",
            "shared_host/opens", "shared_host/masks", "shared_host/procfs",
        )),
    ),
    (
        "policy", "git/test_settings.py",
        "sandbox/test_content_checks.py", "sandbox/test_walls.py", "sandbox/test_planting.py",
        "sandbox/test_masks.py", "sandbox/home/test_settings.py", "sandbox/test_terminals_and_memory.py",
        *(f"sandbox/broker/test_{name}.py" for name in (
            "decisions", "hard_links", "git_inside", "reaching_the_host", "reads", "set_aside", "metadata",
        )),
    ),
)  # fmt: skip

CHECKS = re.compile(
    r"_?(check|require|judge|refuse)\w*|last_check|lstat|_stop|forestall_shadowing|parse_rules|segment_regex"
    r"|flock|acquire|enter_context"
)
FLAGS = re.compile(
    r"O_(NOFOLLOW|EXCL|NONBLOCK|NOCTTY|CLOEXEC)|NO_WAIT|_RESOLVE_\w+|_RENAME_NOREPLACE|no_follow"
)
LOCKS = re.compile(r".*\.(shared\(\)|alone\(\)|roots|_lock|_queue|_room|_counting)")
DECISIONS = re.compile(
    r"_?(permit|require_(?!waiting|vacant|possible)|refuse|admit|note_(change|nested|going))\w*"
)
CONSEQUENCES = re.compile(r"unshare|_make_it_copy|look_again|advance")
# Not the errors by which the broker agrees with the kernel, which another test compares one by one.
REFUSAL = re.compile(
    r"raise .*errno\.(EACCES|EROFS|EXDEV|EOPNOTSUPP).*"
    r"|return (None|False|Outcome\.(REFUSE|IF_MADE)|Kind\.(?!ORDINARY)\w+|f?['\"].*"
    r"|self\.(_about|objection).*)"
)
CONSENT = re.compile(r"return (True|outcome|Outcome\.ALLOW)")
FILTERS = re.compile(r"not .*\)\.denied|stays_out_of\(writable_roots, program\)")

# Mutants that no test can tell from the original, each with the reason.
EXCUSED = {
    "guard/beneath.py birth_time: if statx(folder, os.fsencode(name), no_follow, wanted, found)": (
        "a second line of defence: a failed call leaves the mask at zero, which also means unknown"
    ),
    "guard/scratch.py in_commands_tmp: if os.path.normpath(path) != path": (
        "a second line of defence: the file's path must also equal its real path"
    ),
    "sandbox/checks.py _is_sound_entry: if not stat.S_ISREG(status.st_mode)": (
        "a second line of defence: no link is opened, and only a regular file takes a lease"
    ),
    **dict.fromkeys(
        (
            "guard/scratch.py in_commands_tmp: if '/tmp/' not in path",
            "sandbox/broker/judge.py _is_a_roots_git_folder: return place.path == place.git_folder",
            "sandbox/broker/judge.py _is_a_roots_git_folder: "
            "return commands.is_skeleton_of_a_root(place, kind)",
            "sandbox/broker/made.py has: if not self._stamps",
            "sandbox/broker/changes.py _is_regenerated: return '/_/' in target.path",
        ),
        "it only saves work",
    ),
    "sandbox/broker/shared_host/masks.py hiding: if not self._hides": "without it, only more is hidden",
    "sandbox/broker/shared_host/opens.py _is_at_hand: return is_file": (
        "it reopens only what the command holds as a stream, and with no more rights"
    ),
    "sandbox/broker/shared_host/opens.py _last_descriptor: "
    "if not re.fullmatch(_DESCRIPTOR, (link := landing.links[-1]).path)": (
        "a second line of defence: what any other link leads to is judged by its name all the same"
    ),
    "sandbox/broker/judge.py original_of: if not (place.protected and place.root)": "it narrows two types",
    "sandbox/broker/made.py has: return bool(target.mode)": "only the user, by a race, takes the name away",
    "sandbox/broker/made.py _is_closed_file: if not stat.S_ISREG(os.lstat(name, dir_fd=parent).st_mode)": (
        "a second line of defence: only a regular file takes a lease"
    ),
    **dict.fromkeys(
        (
            "sandbox/broker/shared_host/opens.py _plain_folder: if not path",
            "sandbox/broker/shared_host/opens.py _plain_folder: None if contains('/dev', path)",
            "sandbox/broker/shared_host/opens.py _read_in_a_root: if not target.mode",
        ),
        "a second line of defence: the next step declines or fails alike",
    ),
    **dict.fromkeys(
        (
            "sandbox/broker/changes.py _enter_start_of: return is_plain",
            "sandbox/broker/judge.py _admit_work_tree: note_nested()",
            "sandbox/broker/judge.py require_movable: note_change()",
            "sandbox/broker/shared_host/masks.py pin_for: if cover is None",
        ),
        "it matters only in a race, with the command or with pathguard's own watch on the project",
    ),
}


# The broker's processes run isolated, are forked, and end by `os._exit` or a signal, so a coverage tool would
# lose their lines. A byte in a shared mapping is seen at once, whoever sets it.
PROBES = """
import contextlib, mmap

with open({path!r}, "r+b") as file:
    marks = mmap.mmap(file.fileno(), 0)

def reached(number, value, when=None):
    if when is None or bool(value) == when:
        marks[number] |= {reached}
    return value

@contextlib.contextmanager
def calling(number):
    marks[number] |= {reached}
    try:
        yield
    except Exception:
        marks[number] |= {raised}
        raise
"""
REACHED, RAISED = 1, 2
MARKS, SURVEY = TOP / "marks", TOP / "survey.json"


class Cut(NamedTuple):
    label: str
    node: ast.expr | ast.stmt
    replacement: str
    matters_when: bool | None = None  # the truth of a condition at which the mutant differs


class Mutant(NamedTuple):
    name: str  # holds no line number, so that an excuse outlives edits elsewhere
    file: str
    cut: Cut
    runs_on_import: bool
    source: bytes


def last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def refuses(statement: ast.stmt) -> bool:
    """A raise, or a return of nothing, of False or of an objection in words."""
    if not isinstance(statement, ast.Return):
        return isinstance(statement, ast.Raise)
    if isinstance(statement.value, ast.Constant):
        return statement.value.value is not True
    return statement.value is None or isinstance(statement.value, ast.JoinedStr)


def forced(condition: ast.expr, value: bool, label: str) -> Iterator[Cut]:
    """Each term that can keep `condition` from being `value`. It still runs, as it may bind a name."""
    is_split = isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And if value else ast.Or)
    for term in condition.values if is_split and isinstance(condition, ast.BoolOp) else [condition]:
        text = ast.unparse(term)
        yield Cut(f"{label} {text}", term, f"(({text}) {'or True' if value else 'and False'})", not value)


def cuts_in_the_guard(node: ast.AST) -> Iterator[Cut]:
    """The ways to take a check out of `node`."""
    match node:
        case ast.If(test=test, body=[*_, last]) if refuses(last):
            yield from forced(test, False, "if")
        case ast.Expr(value=ast.Call(func=function)) if CHECKS.fullmatch(last_name(function)):
            yield Cut(f"{last_name(function)}()", node, "pass")
        case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()) if FLAGS.fullmatch(last_name(node)):
            yield Cut(last_name(node), node, "0")
        case ast.keyword(arg="follow_symlinks" | "overwrite", value=ast.Constant(value=False) as value):
            yield Cut(f"{node.arg}=False", value, "True")
        case ast.withitem(context_expr=lock) if LOCKS.fullmatch(ast.unparse(lock)):
            yield Cut(f"with {ast.unparse(lock)}", lock, "__import__('contextlib').nullcontext()")
        case ast.UnaryOp() | ast.Call() if FILTERS.fullmatch(ast.unparse(node)):
            yield Cut(ast.unparse(node), node, f"(({ast.unparse(node)}) or True)", False)


def cuts_for_commands(file: str, node: ast.AST) -> Iterator[Cut]:
    """The ways to make `node` let a command do more."""
    match node:
        case ast.If(test=test, body=[*_, last]) if REFUSAL.fullmatch(ast.unparse(last)):
            yield from forced(test, False, "if")
        case ast.If(test=test, body=[*_, last]) if CONSENT.fullmatch(ast.unparse(last)):
            yield from forced(test, True, "only if")
        case ast.Return(value=ast.IfExp(test=test, body=ast.Constant(value=None))):
            # In the broker None declines a shortcut. Elsewhere it is the lack of an objection.
            yield from forced(test, "/broker/" not in file, "None if")
        case ast.Return(value=ast.BoolOp(op=ast.And()) as answer):
            if not isinstance(answer.values[-1], ast.JoinedStr):  # that is an objection, and no condition
                yield from forced(answer, True, "return")
        case ast.Expr(value=ast.Call(func=function)):
            if DECISIONS.fullmatch(name := last_name(function)) or CONSEQUENCES.fullmatch(name):
                yield Cut(f"{name}()", node, "pass")
        case ast.Assign(targets=[ast.Name(id="_TABLE")], value=ast.Dict(keys=kinds, values=rows)):
            for kind, row in zip(kinds, rows, strict=True):
                assert kind and isinstance(row, ast.Tuple)
                for column, cell in enumerate(row.elts):
                    if last_name(cell) != "_YES":
                        yield Cut(f"{last_name(kind)}[{column}]", cell, "_YES")


def all_cuts(
    node: ast.AST, cuts: Callable[[ast.AST], Iterator[Cut]], function: str = ""
) -> Iterator[tuple[str, Cut]]:
    if isinstance(node, ast.FunctionDef):
        function = node.name
    for cut in cuts(node):
        yield function, cut
    for child in ast.iter_child_nodes(node):
        yield from all_cuts(child, cuts, function)


def mutants_of(file: str, part: Part) -> Iterator[Mutant]:
    source = (SOURCE / file).read_bytes()
    starts = [0, 0, *accumulate(map(len, source.splitlines(keepends=True)))]
    seen: Counter[str] = Counter()
    cuts = cuts_in_the_guard if part is GUARD else partial(cuts_for_commands, file)
    for function, cut in all_cuts(ast.parse(source), cuts):
        node = cut.node
        assert node.end_lineno is not None and node.end_col_offset is not None
        start, end = starts[node.lineno] + node.col_offset, starts[node.end_lineno] + node.end_col_offset
        mutated = source[:start] + cut.replacement.encode() + source[end:]
        ast.parse(mutated)  # a syntax error would pass for a kill
        name = f"{file} {function or 'module'}: {cut.label}"
        seen[name] += 1
        yield Mutant(name if seen[name] == 1 else f"{name} #{seen[name]}", file, cut, not function, mutated)


def place_of(node: ast.AST) -> tuple[object, ...]:
    return type(node), *(getattr(node, name, None) for name in node._attributes)


class Probing(ast.NodeTransformer):
    """Puts a probe around each cut. A probe's number is its mutant's index."""

    def __init__(self, file: str, mutants: list[Mutant]) -> None:
        self.cuts = [(n, each.cut) for n, each in enumerate(mutants) if each.file == file]

    def visit(self, node: ast.AST) -> ast.AST:
        here = [(number, cut) for number, cut in self.cuts if place_of(cut.node) == place_of(node)]
        node = self.generic_visit(node)
        for number, cut in here:
            if isinstance(node, ast.stmt):
                node = ast.parse(f"with _probes.calling({number}): {ast.unparse(node)}").body[0]
            else:
                text = f"_probes.reached({number}, ({ast.unparse(node)}), {cut.matters_when})"
                node = ast.parse(text, mode="eval").body
        return node

    def probed(self, source: bytes) -> bytes:
        module = ast.parse(source)
        self.visit(module)
        module.body.insert(1, ast.parse("import pathguard._probes as _probes").body[0])
        return ast.unparse(module).encode()


def put(file: str, source: bytes) -> None:
    """Cached code goes by its source's size and time in seconds, which two mutants can share."""
    (SOURCE / file).write_bytes(source)
    Path(importlib.util.cache_from_source(str(SOURCE / file))).unlink(missing_ok=True)


class Visit(NamedTuple):
    """What one test did without any mutant."""

    seconds: float
    marks: str  # one digit for each mutant


class Survey:
    """A pytest plugin that notes each test's cost, and the probes that it reaches."""

    def __init__(self) -> None:
        self.visits: dict[str, Visit] = {}
        self.failed: set[str] = set()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        with MARKS.open("r+b", buffering=0) as marks:
            marks.write(bytes(size := MARKS.stat().st_size))
            started = time.monotonic()
            result = yield
            if item.nodeid not in self.failed:
                digits = "".join(map(str, os.pread(marks.fileno(), size, 0)))
                self.visits[item.nodeid] = Visit(time.monotonic() - started, digits)
        return result

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failed.add(report.nodeid)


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


def run_survey(arguments: list[str]) -> int:
    plugin = Survey()
    status = run_pytest([RACE_TESTS, "-rfE", "--tb=short", *arguments], plugin)
    SURVEY.write_text(json.dumps(plugin.visits))
    return status


def survey(mutants: list[Mutant], arguments: list[str]) -> tuple[int, dict[str, Visit]]:
    """Returns pytest's status, and the tests that passed."""
    MARKS.write_bytes(bytes(len(mutants)))
    put("_probes.py", PROBES.format(path=str(MARKS), reached=REACHED, raised=RAISED).encode())
    originals = {mutant.file: (SOURCE / mutant.file).read_bytes() for mutant in mutants}
    for file, source in originals.items():
        put(file, Probing(file, mutants).probed(source))
    compileall.compile_dir(SOURCE, quiet=1)
    status = in_a_child(partial(run_survey, arguments))
    for file, source in originals.items():
        put(file, source)
    (SOURCE / "_probes.py").unlink()
    compileall.compile_dir(SOURCE, quiet=1)
    return status, {test: Visit(*visit) for test, visit in json.loads(SURVEY.read_text()).items()}


def trial(tests: list[str], patience: int) -> int:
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


def tests_for(mutant: Mutant, number: int, visits: dict[str, Visit]) -> list[str]:
    """The likeliest killers first: those in which the check raised, and those written for single checks."""
    marks = {test: int(visit.marks[number]) for test, visit in visits.items()}
    tests = [test for test, mark in marks.items() if mark or mutant.runs_on_import]
    is_general = {test: not SINGLE_CHECKS.search(test) for test in tests}
    return sorted(tests, key=lambda test: (not marks[test] & RAISED, is_general[test], visits[test].seconds))


def survives(mutant: Mutant, tests: list[str], visits: dict[str, Visit], seconds: float) -> bool:
    spent = accumulate((visits[test].seconds for test in tests), initial=0.0)
    tests = [test for test, before in zip(tests, spent, strict=False) if before < seconds]
    if not tests:
        return True
    original = (SOURCE / mutant.file).read_bytes()
    put(mutant.file, mutant.source)
    status = in_a_child(partial(trial, tests, 3 + int(5 * max(visits[test].seconds for test in tests))))
    put(mutant.file, original)
    if status == TIMED_OUT:
        print("hung    ", mutant.name)  # shown, since a stalled machine looks the same
        return False
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        print(f"No verdict, since pytest ended with status {status}:")
    return status != pytest.ExitCode.TESTS_FAILED


def is_among(file: str, wanted: list[str]) -> bool:
    """Each is a file or a folder, by as much of the end of its path as the user likes."""
    return any(f"/{each.strip('/')}/" in f"/src/pathguard/{file}/" for each in wanted)


def work(options: argparse.Namespace) -> int:
    sys.stdout.reconfigure(line_buffering=True)
    parts = {
        str(path.relative_to(SOURCE)): part
        for part in (GUARD, COMMANDS)
        for pattern in part.files
        for path in sorted(SOURCE.glob(pattern))
    }
    mutants = [mutant for file, part in parts.items() for mutant in mutants_of(file, part)]
    stale = EXCUSED.keys() - {mutant.name for mutant in mutants}
    if options.files:
        mutants = [mutant for mutant in mutants if is_among(mutant.file, options.files)]
    earlier = set(json.loads(LAST_SURVIVORS.read_text())) if LAST_SURVIVORS.exists() else set()
    if options.survivors:
        mutants = [mutant for mutant in mutants if mutant.name in earlier]
    if not mutants:
        sys.exit("There is no such mutant.")
    if options.list:
        print(*(mutant.name for mutant in mutants), sep="\n")
        return 0
    importlib.import_module("hypothesis.strategies")  # once, not in each fork
    tests = options.tests or sorted({f"tests/{path}" for each in mutants for path in parts[each.file].tests})
    started = time.monotonic()
    status, visits = survey(mutants, [*tests, "-k", options.k])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit("The tests cannot run.")
    print(f"{len(visits)} tests surveyed in {time.monotonic() - started:.0f} s")
    gc.freeze()  # or each fork's first collection copies the whole heap
    control = mutants[0]._replace(source=(SOURCE / mutants[0].file).read_bytes(), runs_on_import=True)
    if not survives(control, tests_for(control, 0, visits), visits, options.seconds):
        sys.exit("The tests fail without any mutant, once they are reordered.")
    alive = set()
    for number, mutant in enumerate(mutants):
        if survives(mutant, tests_for(mutant, number, visits), visits, options.seconds):
            alive.add(mutant.name)
            print("excused " if mutant.name in EXCUSED else "SURVIVED", mutant.name)
    killed = {mutant.name for mutant in mutants} - alive
    for name in sorted(stale | (killed & EXCUSED.keys())):
        print("needs no excuse:", name)
    unexcused = alive - EXCUSED.keys()
    LAST_SURVIVORS.write_text(json.dumps(sorted((earlier - killed - alive) | unexcused)))
    print(
        f"{len(mutants)} mutants: {len(killed)} killed, {len(alive - unexcused)} excused, "
        f"{len(unexcused)} surviving, in {time.monotonic() - started:.0f} s"
    )
    if status:
        print("Some tests fail without any mutant. They were left out.")
    return 1 if unexcused or status else 0


def python_for(scratch: Path, run: Callable[..., object]) -> Path:
    """One that finds the copy even when it is isolated, as it is where a test runs the command line."""
    making = ["-m", "venv", "--without-pip", scratch / "venv"]
    try:
        run([sys.executable, *making], check=True)
    except PermissionError:  # an interpreter below root's home
        run(["/usr/bin/python3", *making], check=True)
    (packages,) = scratch.glob("venv/lib/*/site-packages")
    (packages / "copy.pth").write_text(f"{scratch / 'src'}\n{sysconfig.get_path('purelib')}\n")
    return scratch / "venv/bin/python"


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
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    run = partial(subprocess.run, cwd=scratch, env=environment)
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        subprocess.run(["chown", "-R", f"{nobody.pw_uid}:{nobody.pw_gid}", scratch], check=True)
        run = partial(run, user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
    status = run([python_for(scratch, run), script, *sys.argv[1:], "--in-copy"]).returncode
    if record.exists():
        LAST_SURVIVORS.parent.mkdir(exist_ok=True)
        LAST_SURVIVORS.write_bytes(record.read_bytes())
    return status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="mutate only these, such as guard/bulk.py or sandbox/broker")
    parser.add_argument("--list", action="store_true", help="name the mutants, and run nothing")
    parser.add_argument("--survivors", action="store_true", help="only the mutants that survived last time")
    parser.add_argument("--tests", nargs="+", metavar="PATH", help="in place of those that go with the files")
    parser.add_argument(
        "-k", default="", metavar="EXPRESSION", help="only the tests that match, as in pytest"
    )
    parser.add_argument("--seconds", type=float, default=15, help="test time after which a mutant survives")
    parser.add_argument("--in-copy", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.in_copy or options.list:
        return work(options)
    scratch = os.path.realpath(tempfile.mkdtemp(prefix="mutants-"))
    try:
        return work_in(Path(scratch))
    finally:
        remove(scratch)


if __name__ == "__main__":
    sys.exit(main())
