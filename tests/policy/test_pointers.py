import pytest

from pathguard import Denied, Guard, PolicyError
from pathguard.git.config import Configs
from pathguard.git.program import Git
from pathguard.policy import pointers
from support.trees import build


@pytest.mark.parametrize(
    ("tree", "path"),
    [
        (".mcp.json -> conf/mcp.json", "conf/mcp.json"),
        (".vscode -> {T}/editor", "editor/tasks.json"),
        (".claude/skills/a -> ../../skills/a", "skills/a/run.sh"),
        (".envrc -> hop\nhop -> end", "end"),
        (".envrc -> hop\nhop -> end", "hop"),
        (".vscode -> editor\neditor/tasks.json -> ../tasks", "tasks"),
        (".git/hooks/pre-commit -> ../../scripts/check", "scripts/check"),
        (".git/hooks -> ../hooks", "hooks/pre-commit"),
        (".git -> store", "store/config"),
        (".git = gitdir: store", "store/config"),
        (".git/config = [core] hooksPath = tools/hooks", "tools/hooks/pre-commit"),
        (".git/config = [core] hooksPath = h\nh/pre-push -> ../check", "check"),
        (".git/config = [core] hooksPath = .", "pre-commit"),
        (".git/config = [include] path = ../shared.cfg", "shared.cfg"),
        ('.git/config = [includeIf "onbranch:x"] path = ../shared.cfg', "shared.cfg"),
        (".git/config = [include] path = ../a\na = [core] hooksPath = h", "h/pre-commit"),
    ],
)
def test_what_a_protected_name_points_to_is_protected_from_then_on(project, tree, path):
    with Guard(project) as guard:
        assert guard.check(path, "delete")
        build(project, tree)
        assert guard.check(path, "delete").reason == "protected"
        assert guard.check(path, "read")
        assert guard.check("other", "write")


def test_the_users_hooks_path_counts(project, home, reason):
    build(project, ".git/")
    assert reason("h/pre-commit", "write") is None
    build(home, ".gitconfig = [core] hooksPath = h")
    assert reason("h/pre-commit", "write") == "protected"


def test_a_looping_link_does_not_protect_the_folder_around_it(project, reason):
    build(project, ".envrc -> src/loop\nsrc/loop -> loop")
    assert (reason("src/loop", "delete"), reason("src/a", "write")) == ("protected", None)


def test_no_link_can_be_planted_above_a_target(project):
    build(project, ".git/config = [core] hooksPath = tools/hooks\nx/hooks/pre-commit = x")
    with Guard(project) as guard:
        guard.symlink("other", target="x")
        with pytest.raises(Denied):
            guard.symlink("tools", target="x")


@pytest.mark.parametrize(
    "tree", [".envrc -> .envrc", ".vscode -> .", ".git/config |", ".git/config = [include] path = config"]
)
def test_loops_and_fifos_do_not_stop_the_search(project, reason, tree):
    build(project, f"{tree}\n.mcp.json -> real")
    assert (reason("real", "write"), reason("other", "write")) == ("protected", None)


@pytest.mark.parametrize(
    "text",
    [
        "[core]\n\thooksPath = a/b\n\tbare\n\tempty =\n",
        "[CORE] HooksPath=a # comment\n; k = no\n# [other]\nk = b ; comment",
        '[a]\nk = " x # ; y "\nl = a"b c"d\nm = "a\\"b\\\\c\\n\\t\\b"\n',
        "[a]\nk = one\\\n  two\nl = x\n",
        "[a]\nk = \\\n  two\n",
        "[a]\nk = one\\\n\nl = x \\\n\n",
        '[a]\nk = "" x\nl = x ""\n',
        "[a]\nk = \u00a0x\u00a0\n",
        '[a "Sub.x]"]\nk = 1\n[b.Sub]\nk-2 = 2\n[c ""]\nk = 3\n',
        '[a "q\\"\\\\\\t"]\nk = 1\n',
        "\ufeff[a]\r\nk = one\\\r\ntwo\r\nl = x\r\n",
    ],
)
def test_files_that_are_read_together_are_read_as_each_is_alone(project, git, text):
    file = project / "config"
    file.write_bytes(text.encode())
    listed = [item.partition("\n") for item in git("config", "-f", file, "--list", "-z").split("\0")[:-1]]
    assert listed
    _, broken, found, last = Configs(Git([])).parse([b"[x]\nk = a\\", b"[y]\nk\n[", text.encode(), b"[z]k"])
    assert found == ([(key, value if has else "true") for key, has, value in listed], True)
    assert (broken, last) == (([("y.k", "true")], False), ([("z.k", "true")], True))


def test_a_protected_tree_too_large_to_search_refuses_changes(project, monkeypatch):
    monkeypatch.setattr(pointers, "MAX_SEARCHED_FOLDERS", 4)
    build(project, ".vscode/a/b/tasks.json -> ../../../tasks")
    with Guard(project) as guard:
        assert guard.check("tasks", "write").reason == "protected"
        build(project, ".vscode/c/")
        with pytest.raises(PolicyError, match="holds over 4 folders"):
            guard.write_text("tasks", "")
    assert not (project / "tasks").exists()
