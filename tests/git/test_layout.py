import os
import subprocess

import pytest

from pathguard.git import layout
from pathguard.git.layout import Part, part_of
from support import needs
from support.trees import build

PARTS = {
    Part.DATA: """
        index index.lock COMMIT_EDITMSG packed-refs objects/ab/cd refs/heads/config refs/heads/hooks/x
        logs/HEAD hooks/ hooks/pre-commit.sample info/exclude worktrees/w/ worktrees/w/index modules/a/b/index
        modules/a/lfs/objects/ab/ rebase-merge/todo
    """,
    Part.CONFIG: "config CONFIG config.worktree worktrees/w/config.worktree modules/a/b/modules/c/config",
    Part.HEAD: "HEAD worktrees/w/HEAD modules/a/HEAD ref_migration.abc/HEAD",
    Part.COMMONDIR: "commondir worktrees/w/commondir",
    Part.GITDIR: "worktrees/w/gitdir",
    Part.LOCK: "config.lock HEAD.lock",
    Part.HOOK: "hooks/pre-commit HOOKS/x hooks/a.sample/ hooks/lib/x.sample modules/a/hooks/post-checkout",
    Part.RERERE: "rr-cache/",
    Part.UNKNOWN: """
        unheard-of unheard-of/ remotes/origin branches/origin objects/info/alternates refs/.git
        objects/info/http-alternates hooks modules/a/refs/objects/ modules/a/logs/commondir
    """,
}


@pytest.mark.parametrize(("path", "part"), [(path, part) for part in PARTS for path in PARTS[part].split()])
def test_what_a_name_is(path, part):
    assert part_of(path.rstrip("/").split("/"), path.endswith("/")) is part


@needs("git")
def test_all_that_git_itself_makes_is_known(tmp_path):
    script = """
        git init -q; git config user.name a; git config user.email a@example.com; echo 1 > f; git add f
        git commit -qm 1; git worktree add -q w; git -c protocol.file.allow=always submodule -q add ./ lib
        git commit -qm 2; echo 2 > f; git stash -q; git notes add -m x; git gc -q; git bisect start
    """
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True, capture_output=True)
    top = tmp_path / ".git"
    found = {part_of(path.relative_to(top).parts, path.is_dir()) for path in top.rglob("*")}
    assert found == {Part.DATA, Part.CONFIG, Part.HEAD, Part.COMMONDIR, Part.GITDIR}


@pytest.mark.parametrize("text", ["gitdir: ../a", "gitdir: ../a\n", "gitdir: ../a\r\n"])
def test_a_pointer_is_read_though_its_target_is_missing(tmp_path, text):
    (tmp_path / ".git").write_text(text)
    assert os.path.normpath(layout.git_folder_of(str(tmp_path))) == str(tmp_path.parent / "a")


def test_only_misread_submodules_are_listed(tmp_path):
    for name in ("plain", "libs/plain", "libs/info", "src/objects/db/x"):
        build(tmp_path, f"modules/{name}/objects/\nmodules/{name}/HEAD = x\nmodules/{name}/logs/HEAD = x")
    found = layout.misread_modules(str(tmp_path))
    assert sorted(os.path.relpath(path, tmp_path / "modules") for path in found) == [
        "libs/info",
        "src/objects/db/x",
    ]
