import random
import subprocess
import sys

import pytest

from pathguard import Guard, Policy, PolicyError
from pathguard.guard.api import gate_of
from pathguard.policy import globs
from pathguard.policy.patterns import Pattern, PatternList
from support.trees import build

NAMES = ["a", "b", "ab", "ba", "aab", "a.c", "B", "1", "a b", "a ", "*", "]", "-", "!a", "#a", "[a]"]
PIECES = [
    *["a", "b", "a", "b", "*", "*", "?", ".c", "B", r"\*", r"\ ", r"\!", r"\#", r"\[", "]", "-"],
    *["[ab]", "[!a]", "[^b]", "[a-c]", "[c-a]", "[]a]", "[a-]", r"[\]]", "[[:digit:]]", "[![:alpha:]]"],
    *["[^/]", "[/a]", r"a\/b"],
    *["[][:[:alpha:]=-z]", "[a[:B:]]", "[a[::]]", "[a[:]", "[a[:b]", "[a-[:digit:]", "[]-[:digit:]]"],
]


def some_pattern(rng):
    def segment():
        text = "".join(rng.choices(PIECES, k=rng.choice([1, 1, 2, 3])))
        # Git reads the stars of "a**/b" as "**" by accident, against its own manual.
        text = "**" if rng.random() < 0.15 or "**" in text else text
        return rf"**\/{text}" if rng.random() < 0.05 else text

    body = "/".join(segment() for _ in range(rng.choice([1, 1, 2, 2, 3, 4])))
    return rng.choice(["", "", "!"]) + rng.choice(["", "", "/"]) + body + rng.choice(["", "", "/", " "])


def deciding_line(patterns, path, is_folder):
    folder = ""
    *parents, name = path.split("/")
    for parent in parents:
        if (found := patterns.last_match(folder, parent, True)) and not found.negated:
            return found.source
        folder += parent + "/"
    found = patterns.last_match(folder, name, is_folder)
    return found.source if found else ""


@pytest.mark.parametrize("seed", range(3))
def test_the_same_line_decides_as_in_git(project, git, seed):
    rng = random.Random(seed)
    paths = sorted({"/".join(rng.choices(NAMES, k=rng.randint(1, 4))) for _ in range(120)})
    for path in paths[::3]:
        (project / path).mkdir(parents=True, exist_ok=True)
    is_folder = {path: (project / path).is_dir() for path in paths}
    outcomes = set()
    for _ in range(40):
        lines = [some_pattern(rng) for _ in range(rng.randint(1, 5))]
        (project / ".gitignore").write_text("\n".join(lines) + "\n")
        asked = "".join(f"./{path}\0" for path in paths)
        fields = git("-c", "core.ignoreCase=false", "check-ignore", "-vnz", "--stdin", input=asked)
        expected = dict(zip(paths, fields.split("\0")[1::4], strict=True))
        patterns = PatternList(Pattern(line, str(at), folded=False) for at, line in enumerate(lines, 1))
        assert {path: deciding_line(patterns, path, is_folder[path]) for path in paths} == expected, lines
        outcomes.update(expected.values())
    assert outcomes == {"", "1", "2", "3", "4", "5"}


RUNAWAY = """
import sys
from pathguard import Guard, Policy
stars, folders = "*w" * 25 + "*x", "**/w/" * 25 + "x"
with Guard(sys.argv[1], Policy(deny=[stars, folders])) as guard:
    for path in ("w" * 200 + "!", "w" * 200 + "x", "w/" * 200 + "!", "w/" * 200 + "x"):
        print(guard.check(path).reason)
"""


def test_patterns_that_would_backtrack_for_ever_finish(project):
    done = subprocess.run([sys.executable, "-c", RUNAWAY, project], capture_output=True, timeout=100)
    assert done.stdout.split() == [b"None", b"denied", b"None", b"denied"], done.stderr


@pytest.mark.parametrize("name", [*NAMES, "a\\b", "{a,b}", "a?"])
def test_an_escaped_name_matches_only_itself(name):
    patterns = PatternList([Pattern("/" + globs.escape(name), "", folded=False)])
    assert {other for other in [name, "ax", *NAMES] if patterns.last_match("", other, False)} == {name}


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("private.txt", "PRIVATE.TXT"),
        ("Secrets/", "sECRETS/a"),
        ("*.KEY", "a.key"),
        ("[A-C].key", "b.KEY"),
        ("caf\u00e9", "cafe\u0301"),
        ("cafe\u0301*", "CAF\u00c9.txt"),
        ("caf[e\u0301]", "caf\u00e9"),
        ("stra\u00dfe", "STRASSE"),
        ("key", "\u212aey"),
        ("key", "k\u200cey"),
        ("**/conf/key", "\u200c/conf/key"),
        ("a/?/key", "a/\u200c/key"),
    ],
)
def test_other_spellings_of_a_name_are_denied_too(reason, pattern, path):
    assert reason(path) is None
    assert reason(path, policy=Policy(deny=pattern)) == "denied"


@pytest.mark.parametrize("key", ["deny", "protect"])
@pytest.mark.parametrize("pattern", ["[[:Alpha:]].key", "[a[::]].key", "**/[![:DIGIT:]].key"])
def test_a_pattern_with_a_malformed_class_gets_a_warning(reason, caplog, key, pattern):
    assert reason("a.key", "write", policy=Policy(**{key: pattern})) is None
    (warning,) = caplog.messages
    assert f"'{pattern}' matches nothing" in warning


@pytest.mark.parametrize("pattern", ["[[:alpha:]].key", "[a[:].key", "[:a].key"])
def test_brackets_that_can_match_get_no_warning(reason, caplog, pattern):
    assert reason("a.key", policy=Policy(deny=pattern)) == "denied"
    assert caplog.messages == []


def test_an_escaped_invisible_character_is_a_valid_pattern(reason):
    assert reason("a\u200c", policy=Policy(deny="a\\\u200c")) == "denied"


def test_escaped_bytes_are_the_same_name(reason):
    assert reason("caf\udcc3\udca9") is None
    assert reason("caf\udcc3\udca9", policy=Policy(deny="caf\u00e9")) == "denied"


def test_the_fast_path_passes_nothing_that_is_denied(tmp_path, monkeypatch):
    rng = random.Random(0)
    project = build(tmp_path, "a/b/ab/") / "a/b"
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "ba"))
    names = [*NAMES, "A", ".ENV", ".env.x", ".ssh", "venv", "pathguard", ".", "..", ""]
    passed = denied = 0
    for _ in range(150):
        here, above = ([some_pattern(rng) for _ in range(rng.randint(0, 2))] for _ in range(2))
        above = [rng.choice(["", "a/", "/a/b/"]) + line.lstrip("!/") for line in above]
        try:
            policy = Policy(deny=here, read=rng.choice([[], [".."], ["ab"]]))
            (tmp_path / "pathguard.toml").write_text(f"[files]\ndeny = {above!r}".replace("\\\\", "\\"))
            guard = Guard(project, policy)
        except PolicyError:
            continue
        with guard:
            for _ in range(40):
                path = rng.choice(["", "", f"{project}/"]) + "/".join(rng.choices(names, k=rng.randint(1, 3)))
                verdict = guard.check(path or ".")
                denied += verdict.reason == "denied"
                if (name := gate_of(guard).plainly_readable(path)) is not None:
                    passed += 1
                    assert verdict.allowed, (here, above, path)
                    assert verdict.path == f"{project}/{name.decode()}"
    assert passed > 500 and denied > 500
