"""`search_files` and `directory_tree`."""

import json
import os
import re

import pytest

from pathguard import Guard, Policy, Tools
from pathguard.tools.results import MAX_REPLY_CHARS
from support.trees import build

SOURCES = """
    .hid/h.py = x
    a.py = x
    a/b.txt = x
    a/c/d.py = x
    n1 = x
    n2 = x
    x[y = x
"""


@pytest.fixture
def root(tmp_path):
    return build(tmp_path.resolve(), "proj/\nout/s.txt = MARK") / "proj"


@pytest.fixture
def tools(root):
    with Guard(root, Policy(deny=["locked/"])) as guard:
        yield Tools(guard)


def found(tools, root, pattern, **arguments):
    result = tools.call("search_files", {"path": ".", "pattern": pattern, **arguments})
    assert not result.is_error, result.text
    return [] if result.text == "No matches found" else result.text.replace(f"{root}/", "").split("\n")


def tree(tools, **arguments):
    result = tools.call("directory_tree", {"path": ".", **arguments})
    assert not result.is_error, result.text
    assert len(result.text) <= MAX_REPLY_CHARS
    return dict(flattened(json.loads(result.text)))


def flattened(nodes, prefix=""):
    for node in nodes:
        yield prefix + node["name"], node.get("omitted", node["type"])
        yield from flattened(node.get("children", []), f"{prefix}{node['name']}/")


def fill(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).touch()


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", "a.py"),
        ("**/*.py", ".hid/h.py a/c/d.py a.py"),
        ("**/*.PY", ""),
        ("a/**", "a/b.txt a/c a/c/d.py"),
        ("{a/*,a}.{t{x,y}t,py}", "a/b.txt a.py"),
        ("n{2..9}", "n2"),
        ("{m..o}1", "n1"),
        ("n@(1|3)", "n1"),
        ("a?(.py)", "a a.py"),
        ("x[*", "x[y"),
        ("!**/{*.*,n?}", "a a/c x[y"),
        ("", ""),
    ],
)
def test_globs_follow_minimatch(tools, root, pattern, expected):
    build(root, SOURCES)
    assert found(tools, root, pattern) == expected.split()


def test_excludes_prune_and_only_the_tree_takes_a_bare_name_at_any_depth(tools, root):
    build(root, SOURCES)
    assert found(tools, root, "**/*.py", excludePatterns=["a", ".*"]) == ["a.py"]
    assert "a/c/d.py" in found(tools, root, "**", excludePatterns=["c"])
    assert list(tree(tools, excludePatterns=["c", "*.py", "n?", ".*", "x*"])) == ["a", "a/b.txt"]


@pytest.mark.parametrize("pattern", ["../out/*", "{a,b}" * 40, "{1..999999999}", "+(a|b)", "x" * 5000])
def test_a_glob_that_cannot_be_used_is_an_error(tools, pattern):
    result = tools.call("search_files", {"path": ".", "pattern": pattern})
    assert result.is_error
    assert "glob" in result.text


def test_links_are_listed_and_not_followed_and_denied_folders_stay_shut(tools, root):
    build(root, "d -> ../out\ne/again -> .\nm -> n\nn -> m\nlocked/s.txt = MARK")
    assert found(tools, root, "**") == ["d", "e", "e/again", "locked", "m", "n"]
    assert found(tools, root, "d/*") == []
    links = dict.fromkeys(["d", "e/again", "m", "n"], "symlink")
    assert tree(tools) == links | {"e": "directory", "locked": "denied by the policy"}
    for path in ("d", "locked", "..", "m"):
        assert tools.call("directory_tree", {"path": path}).is_error
        assert tools.call("search_files", {"path": path, "pattern": "*"}).is_error


def test_many_stars_do_not_run_away(tools, root):
    fill(root, ["w" * 50 + "!"])
    assert found(tools, root, "*w*w*w*w*w*w*w*w*w*w*x") == []


def test_a_crowded_folder_is_paged_or_cut(tools, root):
    names = [f"{number:03}".ljust(200, "x") for number in range(600)]
    fill(root / "big", names)
    build(root, "src/a.py = x")
    *first, _, note = found(tools, root, "big/*")
    rest = found(tools, root, "big/*", offset=int(re.search(r"offset=(\d+)", note)[1]))
    assert first + rest == [f"big/{name}" for name in names]
    assert tree(tools) == {"big": "no room; give its path to see it", "src": "directory", "src/a.py": "file"}
    inside = tree(tools, path="big")
    assert inside.pop("...").startswith(f"{600 - len(inside)} more entries")


def test_the_tree_has_the_reference_shape(tools, root):
    build(root, "d/f = x\ne/")
    expected = [
        {"name": "d", "type": "directory", "children": [{"name": "f", "type": "file"}]},
        {"name": "e", "type": "directory", "children": []},
    ]
    assert tools.call("directory_tree", {"path": "."}).text == json.dumps(expected, indent=2)


def test_the_tree_says_what_it_left_out(tools, root):
    build(root, ".git/HEAD = x\n.gitignore = node_modules\nnode_modules/m/i.js = x\nsrc/a.py = x")
    shown = tree(tools)
    assert list(shown) == [".git", ".gitignore", "node_modules", "src", "src/a.py"]
    assert "git's data" in shown[".git"]
    assert "includeIgnored" in shown["node_modules"]
    assert "node_modules/m/i.js" in tree(tools, includeIgnored=True)
    assert "m/i.js" in tree(tools, path="node_modules")
    assert "past depth" in tree(tools, depth=1)["src"]


def test_a_deep_tree_is_cut_at_the_bottom(tools, root):
    (root / ("d/" * 200)).mkdir(parents=True)
    assert list(tree(tools).values())[-1].startswith("no room")


def test_awkward_names_are_quoted(tools, root):
    fill(root, ["a\nb", os.fsdecode(b"\xff")])
    assert found(tools, root, "*") == list(tree(tools)) == ['"a\\nb"', '"\\udcff"']
