"""The same ordinary calls go to the reference filesystem server and to pathguard, on twin trees."""

import json
import re

import pytest

from support.command import PATHGUARD
from support.project import edits
from support.servers import HAS_REFERENCE, REFERENCE, connected
from support.trees import build, snapshot

pytestmark = pytest.mark.skipif(not HAS_REFERENCE, reason="needs node and `make peers`")

TREE = """
src/a.py = pass
src/lib/b.py = x = 1
src/lib/c.ts = let y
src/.hidden.py = h
docs/Guide.md = # Guide
docs/empty/
docs/about.md = é
top.py = 1
p.png = image
s.wav = sound
x.bin = bytes
"""
LINES = "".join(f"line {n}\n" for n in range(1, 301))
CALLS = [
    ("write_file", {"path": "{R}/docs/n.txt", "content": LINES}),
    ("read_text_file", {"path": "{R}/docs/n.txt"}),
    ("read_text_file", {"path": "docs/n.txt", "head": 2}),
    ("read_text_file", {"path": "src/a.py", "tail": 1}),
    ("read_file", {"path": "docs/about.md"}),
    ("read_multiple_files", {"paths": ["top.py", "{R}/src/a.py"]}),
    *(("read_media_file", {"path": name}) for name in ("p.png", "s.wav", "x.bin")),
    ("edit_file", {"path": "docs/n.txt", "edits": edits("line 150\n", "new\n"), "dryRun": True}),
    ("edit_file", {"path": "docs/n.txt", "edits": edits("line 150", "a\nb") + edits("line 299\n", "")}),
    ("edit_file", {"path": "src/lib/b.py", "edits": edits("1", "2")}),
    ("create_directory", {"path": "made/deep"}),
    ("create_directory", {"path": "made"}),
    ("move_file", {"source": "top.py", "destination": "made/top.py"}),
    *(("list_directory", {"path": path}) for path in (".", "docs", "docs/empty")),
    *(("list_directory_with_sizes", {"path": path}) for path in ("docs", "docs/empty")),
    ("list_directory_with_sizes", {"path": "src/lib", "sortBy": "size"}),
    ("directory_tree", {"path": "."}),
    ("directory_tree", {"path": "src", "excludePatterns": ["*.ts", "a.py"]}),
    *(
        ("search_files", {"path": "src", "pattern": glob})
        for glob in ("*.py", "**/*.{py,ts}", "lib", "**/no")
    ),
    ("search_files", {"path": ".", "pattern": "**/*.py", "excludePatterns": ["src/lib"]}),
    ("get_file_info", {"path": "src/a.py"}),
    ("list_allowed_directories", {}),
    ("read_text_file", {"path": "absent"}),
    ("read_text_file", {"path": "{R}/../outside"}),
    ("read_text_file", {}),
    ("edit_file", {"path": "src/a.py", "edits": edits("absent", "")}),
    ("move_file", {"source": "p.png", "destination": "s.wav"}),
]


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    top = tmp_path_factory.mktemp("twins").resolve()
    home = tmp_path_factory.mktemp("home")
    one, two = (build(top / name, TREE) for name in ("one", "two"))
    with (
        connected(["node", REFERENCE, one], home=home, mode="legacy") as theirs,
        connected([*PATHGUARD, "serve", two], home=home, mode="legacy") as ours,
    ):
        yield (theirs, one), (ours, two)


def outcome(server, root, name, given):
    result = server.call(name, **json.loads(json.dumps(given).replace("{R}", str(root))))
    if result.is_error:
        return "error", result.content[0].text.startswith("Access denied"), snapshot(root)
    text = result.model_dump_json(include={"content", "structured_content"}, exclude_none=True)
    text = re.sub(
        r"\w{3} \w{3} \d\d \d{4} [\d:]{8} GMT.\d{4} \(.*?\)", "DATE", text.replace(str(root), "{R}")
    )
    return json.loads(text), snapshot(root)


def test_ordinary_calls_give_the_same_replies_and_the_same_tree(twins):
    for name, given in CALLS:
        theirs, ours = (outcome(server, root, name, given) for server, root in twins)
        assert ours == theirs, (name, given)


def test_every_tool_has_the_same_arguments_and_hints(twins):
    theirs, ours = ({tool.name: tool for tool in server.tools()} for server, _ in twins)
    assert set(theirs) == {name for name, _ in CALLS}
    for name, tool in theirs.items():
        assert ours[name].annotations == tool.annotations, name
        assert set(ours[name].input_schema["required"]) == set(tool.input_schema.get("required", []))
        assert set(ours[name].input_schema["properties"]) >= set(tool.input_schema["properties"])
