import os

import pytest
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, StateBackend
from deepagents.backends.protocol import SandboxBackendProtocol
from langchain_tests.integration_tests import SandboxIntegrationTests

from pathguard import Guard, Policy, Sandbox, Tools
from pathguard.agents.deepagents import backend
from support.chat import scripted
from support.trees import build, snapshot

RELATIVE = "it expects relative paths from glob, and deepagents' protocol requires absolute ones"
SHORTFALLS = {
    "test_write_existing_file_fails": "deepagents' protocol says that write overwrites",
    "test_glob": RELATIVE,
    "test_glob_basic_pattern": RELATIVE,
    "test_glob_hidden_files_explicitly": RELATIVE,
    "test_glob_with_character_class": RELATIVE,
    "test_glob_with_question_mark": RELATIVE,
    "test_glob_with_directories": "deepagents' protocol says that glob returns only files",
}


@pytest.mark.anyio
class TestTheirSuite(SandboxIntegrationTests):
    shortfalls = SHORTFALLS

    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, tmp_path_factory):
        top = build(tmp_path_factory.mktemp("suite"), "home/\nproj/bin/python -> /usr/bin/python3")
        cls.root = top / "proj"
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HOME", str(top / "home"))
            for name in [name for name in os.environ if name.startswith("XDG_")]:
                patch.delenv(name)
            with Guard(cls.root) as guard, Sandbox(guard) as sandbox:
                yield backend(Tools(guard, sandbox=sandbox, env={"PATH": f"{cls.root}/bin:/usr/bin:/bin"}))

    @property
    def sandbox_root_dir(self):
        return str(getattr(self, "root", ""))


def test_a_refusal_reaches_the_model_and_the_loop_goes_on(scene):
    model = scripted(
        ("read_file", {"file_path": f"{scene.root}/link.txt"}),
        ("ls", {"path": "/"}),
        ("execute", {"command": "cat link.txt"}),
        ("edit_file", {"file_path": f"{scene.root}/crlf.txt", "old_string": "two", "new_string": "2"}),
    )
    state = create_deep_agent(model=model, backend=backend(scene.tools)).invoke({"messages": "go"})
    read, listed, ran, _ = (reply.text for reply in model.replies)
    assert state["messages"][-1].text == "done"
    assert "Access denied" in read and "outside" in ran and "MARK" not in read + ran
    assert str(scene.root) in listed
    assert scene.kinds() == ["refusal", "refusal", "command", "refusal", "change"]
    scene.check_edit_and_undo()


def test_a_large_result_is_kept_in_the_state_when_routed_there(scene):
    model = scripted(
        ("execute", {"command": "seq 100000"}),
        ("grep", {"pattern": "54321", "path": "/artifacts/", "output_mode": "content"}),
    )
    routed = CompositeBackend(
        backend(scene.tools), {"/artifacts/": StateBackend()}, artifacts_root="/artifacts"
    )
    before = snapshot(scene.root)
    create_deep_agent(model=model, backend=routed).invoke({"messages": "go"})
    assert "/artifacts/large_tool_results/" in model.replies[0].text
    assert "54321" in model.replies[1].text
    assert snapshot(scene.root) == before


@pytest.mark.parametrize("name", ["link.txt", ".env", "../out/s.txt", "nul\0"])
def test_every_method_refuses(scene, name):
    files, path, before = backend(scene.tools), f"{scene.root}/{name}", snapshot(scene.top)
    results = [
        files.read(path),
        files.write(path, "x"),
        files.edit(path, "MA", "x"),
        files.ls(path),
        files.glob("*", path),
        files.grep("MA", path),
        *files.upload_files([(path, b"x")]),
        *files.download_files([path]),
        *([] if name == "link.txt" else [files.delete(path)]),
    ]
    assert all(result.error for result in results), results
    assert "MARK" not in repr(results)
    assert snapshot(scene.top) == before


def test_searches_follow_the_protocol_and_skip_what_is_refused(scene):
    build(scene.root, "a1.py = hit\nd/a:2:b.py = hit\nd/c.txt = hit\n.h.py = x\ndir.py/")
    files = backend(scene.tools)

    def names(result):
        return [os.path.relpath(match["path"], scene.root) for match in result.matches]

    assert names(files.glob("*.py")) == ["a1.py", "d/a:2:b.py"]
    assert names(files.glob("/a[0-9].p?")) == ["a1.py"]
    assert names(files.glob(".*")) == [".h.py"]
    assert names(files.glob("*.txt", f"{scene.root}/d/")) == ["d/c.txt"]
    assert files.glob("../*").error
    assert names(files.grep("hit", glob="d/*.py")) == ["d/a:2:b.py"]
    assert files.grep("MARK").matches == []
    assert [files.grep("hit", max_count=most).truncated for most in (2, 3)] == [True, False]


def test_long_lines_shorten_a_page_and_none_is_skipped(scene):
    (scene.root / "wide").write_text("a" * 700_000 + "\n" + "b" * 2_000_000 + "\nc\n")
    pages = [backend(scene.tools).read(f"{scene.root}/wide", offset) for offset in range(3)]
    assert [page.next_offset for page in pages] == [1, 2, None]
    assert pages[1].file_data["content"].endswith("is cut.]")


def test_a_stale_overwrite_is_a_conflict(scene):
    files, path = backend(scene.tools), scene.root / "crlf.txt"
    files.read(str(path))
    path.write_text("the user's")
    assert files.write(str(path), "x").error.startswith("Conflict")


def test_an_upload_can_be_undone(scene):
    backend(scene.tools).upload_files([(f"{scene.root}/crlf.txt", b"one\r\n2\r\n\xff")])
    scene.check_edit_and_undo()


def test_the_policy_limits_a_command_that_asks_for_no_limit(scene):
    with Guard(scene.root, Policy(timeout=0.2)) as guard, Sandbox(guard) as sandbox:
        assert backend(Tools(guard, sandbox=sandbox)).execute("sleep 600", timeout=0).exit_code == 124


def test_without_a_sandbox_there_is_no_execute(scene):
    assert not isinstance(backend(Tools(scene.guard)), SandboxBackendProtocol)
