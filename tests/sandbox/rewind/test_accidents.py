"""Real accidents in a real repository that has staged, unstaged, untracked, ignored and stashed work."""

import os

import pytest

from pathguard import JournalError
from support import needs

pytestmark = needs("git")

SET_UP = """
git init -q; mkdir -p src/deep docs; printf 'build/\\n*.local\\n' > .gitignore
for n in $(seq 12); do printf "x  =  $n\\n" > src/m$n.py; done
echo deep > src/deep/a.py; echo 'echo hi' > src/run.sh; chmod 755 src/run.sh; ln -s ../src docs/src
head -c 400000 /dev/urandom > docs/picture.bin
git add -A; git commit -qm one; git gc -q
git checkout -qb side; echo side > src/m1.py; git commit -qam side
git checkout -q main; echo main > src/m1.py; git commit -qam two
echo three > src/m2.py; git commit -qam three
echo stashed > src/m3.py; git stash -q
echo staged > src/m4.py; git add src/m4.py; echo unstaged >> src/m4.py; echo untracked > src/new.py
echo ignored > notes.local; mkdir build; head -c 400000 /dev/urandom > build/model.bin
"""
LOOK = "git status --porcelain --ignored; git log --all --format=%H%d; git stash list; git diff --cached"
ACCIDENTS = {
    "remove a folder": "rm -rf src",
    "remove .git": "! rm -rf .git",  # it fails at the protected files, and takes all the rest
    "remove everything": "! rm -rf ./* .git .gitignore",
    "start again": "rm -rf .git; git init -q; git add -A && git commit -qm new",
    "reset": "git reset -q --hard HEAD~2",
    "clean": "git clean -qfdx",
    "format": "sed -i 's/  */ /g' src/*.py",
    "rebase": "git stash -qu && git rebase -q -X ours side && git stash clear",
    "rebase that stops": "git reset -q --hard && ! git rebase side",
    "lose a branch": "git branch -qD side && git reflog expire --expire=now --all && git gc -q --prune=now",
    "move and chmod": "mv src docs/old && chmod -R a-w docs",
}


@pytest.fixture
def repository(kept):
    kept.unconfined(f"set -e{SET_UP}")
    return kept


def without_objects(tree):
    return {name: tree[name] for name in tree if not name.startswith(".git/objects/")}


@pytest.mark.parametrize("name", ACCIDENTS)
def test_it_is_rewound_and_can_be_had_again(repository, name):
    look, before = repository.unconfined(LOOK), repository.tree()
    done = repository.run(ACCIDENTS[name])
    assert done.returncode == 0, done
    after = repository.tree()
    assert after != before
    rewind = repository.journal.rewind()
    assert without_objects(repository.tree()) == without_objects(before)
    assert before.keys() <= repository.tree().keys()
    repository.journal.undo(rewind.id)
    assert without_objects(repository.tree()) == without_objects(after)
    repository.journal.rewind()
    assert "missing" not in repository.unconfined("git fsck --full --strict")
    assert repository.unconfined(LOOK) == look


def test_the_command_line_needs_no_git_folder(repository):
    before = repository.tree()
    assert "pathguard rewind 1" in repository.says("run", "--", "rm", "-rf", ".git", status=1)
    assert "in git's folder" in repository.says("rewind")
    assert repository.tree() == before


def test_work_comes_back_when_the_git_folder_is_wholly_gone(repository):
    before = {name: entry for name, entry in repository.tree().items() if name.split("/")[0] != ".git"}
    repository.ok("rm -r src docs")
    repository.unconfined("rm -rf .git")
    repository.says("rewind")
    assert repository.tree() == before


def test_looking_at_the_damage_does_not_stand_in_the_way(repository):
    """`git status` rewrites the index, whether the agent or the user runs it."""
    look = repository.unconfined(LOOK)
    repository.ok("git reset -q --hard")
    for run in (repository.ok, repository.unconfined):
        os.utime(repository.root / "src/m5.py", (1, len(run.__name__)))
        index = (repository.root / ".git/index").read_bytes()
        run("git status")
        assert (repository.root / ".git/index").read_bytes() != index
    assert "git reset" in repository.journal.rewind().summary
    assert repository.unconfined(LOOK) == look


def test_what_the_user_has_staged_since_is_a_conflict(repository):
    repository.ok("git reset -q")
    repository.unconfined("git add src/new.py")
    with pytest.raises(JournalError, match="what is staged in git has changed"):
        repository.journal.rewind()


def test_the_users_commits_on_the_agents_branch_are_spoken_of_in_gits_terms(repository):
    repository.ok("git switch -qc feat; git commit -qm agent; git tag v1; git stash drop -q")
    mine = repository.unconfined("git commit -qam mine; git stash -qu; git rev-parse HEAD")[:10]
    refusal = repository.says("rewind", status=2)
    assert all(f"{term} has changed since" in refusal for term in ("branch 'feat'", "the stash"))
    for text in (refusal, *(repository.says("rewind", "--force", *more) for more in (["--dry-run"], []))):
        assert f"deletes branch 'feat' (was {mine})" in text
        assert "deletes tag 'v1'" in text and "moves HEAD from branch 'feat' to branch 'main'" in text
        assert ".git/" not in text and (text != refusal or "reflog" not in text)


def test_a_branch_is_named_only_if_its_value_changes(repository):
    repository.ok("git pack-refs --all")
    assert repository.journal.rewind().note is None
    repository.unconfined("git pack-refs --all")
    repository.ok("git branch -qD side; git reset -q --soft HEAD~")
    note = repository.journal.rewind().note
    assert "restores branch 'side'" in note and "moves branch 'main' from" in note


def test_odd_names_among_the_packed_refs_do_not_stop_a_rewind(repository):
    before = repository.tree()
    repository.ok(
        r"printf '%040d refs/%b\n' 1 ../../notes.local 2 'a\0b' 3 $(seq -s- 200) >> .git/packed-refs"
    )
    assert "notes.local" not in repository.journal.rewind().note
    assert repository.tree() == before


def test_a_later_commit_message_is_no_conflict_and_stays(repository):
    repository.ok("git commit -qm agent")
    repository.unconfined("! GIT_EDITOR=false git commit -q --allow-empty")
    message = (repository.root / ".git/COMMIT_EDITMSG").read_text()
    repository.journal.rewind()
    assert (repository.root / ".git/COMMIT_EDITMSG").read_text() == message != "three\n"


def test_a_conflict_is_named_as_the_file_is_today(repository):
    """While a slow hook runs, the next index waits as index.lock."""
    repository.unconfined(
        "printf '#!/bin/sh\nsleep .4' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"
    )
    repository.ok("git commit -qam agent; echo agent > a; sleep .4; mv a b")
    repository.unconfined("git add src/new.py; echo mine > b")
    refusal = repository.says("rewind", "1", status=2)
    assert "'b' has changed" in refusal and "what is staged in git has changed" in refusal
    assert "index.lock" not in refusal


def test_looking_does_not_stand_in_the_way_after_a_commit_with_a_slow_hook(repository):
    repository.unconfined("cd .git/hooks; printf '#!/bin/sh\\nsleep .4' > pre-commit; chmod +x pre-commit")
    look = repository.unconfined(LOOK)
    repository.ok("git commit -qam agent")
    repository.unconfined("touch -d @1 src/m5.py; git status")
    repository.journal.rewind()
    assert repository.unconfined(LOOK) == look


def test_a_later_commit_keeps_the_objects_that_it_shares(repository):
    repository.ok("echo shared > shared.txt; git hash-object -w shared.txt")
    repository.unconfined("echo shared > mine.txt; git add mine.txt; git commit -qm mine")
    repository.journal.rewind()
    assert not (repository.root / "shared.txt").exists()
    assert repository.unconfined("git fsck --full >&2; git show HEAD:mine.txt") == "shared\n"


def test_a_new_repository_goes_whole_or_not_at_all(kept):
    kept.build("a = 1")
    before = kept.tree()
    kept.ok("git init -q; git add a; git commit -qm one")
    rewind = kept.journal.rewind()
    assert kept.tree() == before
    kept.journal.undo(rewind.id)
    kept.unconfined("git tag mine")
    with pytest.raises(JournalError, match="gained files"):
        kept.journal.rewind()
    assert kept.unconfined("git fsck; git tag") == "mine\n"


def test_a_ref_that_the_user_has_packed_since_goes_back(repository):
    head = repository.unconfined("git rev-parse HEAD")
    repository.ok("git reset -q --soft HEAD~")
    repository.unconfined("git pack-refs --all")
    repository.journal.rewind()
    assert repository.unconfined("git rev-parse HEAD") == head


def test_a_ref_that_was_packed_before_and_after_does_not_pass_for_rewound(repository):
    repository.unconfined("git pack-refs --all")
    repository.ok("git reset -q --soft HEAD~")
    repository.unconfined("git pack-refs --all")
    with pytest.raises(JournalError, match="git has packed branch 'main'"):
        repository.journal.rewind()
    assert "not complete" in repository.journal.rewind(force=True).note


def test_no_ref_comes_back_without_its_commit(repository):
    repository.ok("git commit -qam work")
    rewind = repository.journal.rewind()
    repository.unconfined("git prune")
    before = repository.tree()
    with pytest.raises(JournalError, match="commit that git has since removed"):
        repository.journal.undo(rewind.id)
    assert repository.tree() == before
