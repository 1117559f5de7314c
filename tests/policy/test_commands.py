"""The table of what a command may do to a name."""

import pytest

from pathguard import Guard, Policy
from pathguard.guard.api import gate_of
from pathguard.policy.commands import Change, Kind, Outcome, kind_of, outcome_of
from pathguard.policy.dotenv import steering_variables


@pytest.fixture
def place_of(project):
    (project / "lib").mkdir()
    policy = Policy(read=["lib"], deny=["logs/", "*.lock", "vendor/"], protect=["/db/migrations/"])
    with Guard(project, policy) as guard:
        rules = gate_of(guard).rulebook.for_changing()
        yield lambda path: (rules.place(f"{project}/{path}".rstrip("/"), path[-1:] in "/"), path[-1:] in "/")


@pytest.mark.parametrize(
    ("path", "change", "outcome"),
    [
        ("src/a.py", "CREATE", "ALLOW"),
        ("", "REMOVE", "REFUSE"),
        ("lib/a", "METADATA", "REFUSE"),
        ("logs/a", "WRITE", "REFUSE"),
        (".git/logs/HEAD", "WRITE", "ALLOW"),
        (".git/index.lock", "CREATE", "ALLOW"),
        (".git/modules/vendor/index", "WRITE", "ALLOW"),
        (".git/index", "SYMLINK", "REFUSE"),
        (".git/config", "WRITE", "CHECK"),
        (".git/config", "REMOVE", "IF_MADE"),
        (".git/", "REMOVE", "IF_MADE"),
        (".git", "CREATE", "REFUSE"),
        ("a/.git", "CREATE", "CHECK"),
        ("a/.git/HEAD", "REMOVE", "ALLOW"),
        ("a/.git/config", "REMOVE", "CHECK"),
        ("a/.git/hooks/pre-commit", "CREATE", "REFUSE"),
        ("node_modules/a/.git/hooks/pre-commit", "CREATE", "REFUSE"),
        ("node_modules/a/.git/hooks/pre-commit", "REMOVE", "ALLOW"),
        ("node_modules/a/.claude/x", "CREATE", "ALLOW"),
        ("HEAD", "CREATE", "CHECK"),
        ("src/HEAD", "CREATE", "ALLOW"),
        (".envrc", "CREATE", "SET_ASIDE"),
        (".envrc", "WRITE", "REFUSE"),
        (".envrc", "MKDIR", "REFUSE"),
        ("a/.claude/x", "REMOVE", "IF_MADE"),
        (".claude/worktrees/w/a.py", "WRITE", "ALLOW"),
        ("db/", "SYMLINK", "REFUSE"),
    ],
)
def test_a_row(place_of, path, change, outcome):
    place, is_folder = place_of(path)
    assert outcome_of(Change[change], kind_of(place, is_folder), place) is Outcome[outcome]


def test_what_the_repositorys_settings_and_worktrees_add(project, git, tmp_path):
    git("-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "--allow-empty", "-m", "a")
    git("worktree", "add", tmp_path / "unseen")
    git("init", "--bare", "store")
    git("remote", "add", "origin", "./store")
    with Guard(project, Policy(deny=["new.key", "/.git/x.patch"])) as guard:
        rules = gate_of(guard).rulebook.for_changing()

    def outcome(change, path, **facts):
        place = rules.place(f"{project}/{path}", False)
        return outcome_of(change, kind_of(place, False, **facts), place)

    assert outcome(Change.REMOVE, ".git/worktrees/unseen/index") is Outcome.REFUSE
    assert outcome(Change.REMOVE, ".git/worktrees/unseen/index.lock") is Outcome.ALLOW
    assert outcome(Change.CREATE, "store/HEAD") is Outcome.REFUSE
    assert outcome(Change.CREATE, "store/hooks/update") is Outcome.REFUSE
    assert outcome(Change.CREATE, "new.key", is_new_secret=True) is Outcome.ALLOW
    assert outcome(Change.WRITE, ".git/x.patch") is Outcome.REFUSE


def test_a_lifted_rule_no_longer_forbids_a_link_above_it(project):
    for lines, expected in (([], False), (["!/db/a"], True), (["!*"], True), (["!/db/b"], False)):
        with Guard(project, Policy(protect=["/db/a", *lines])) as guard:
            place = gate_of(guard).rulebook.for_changing().place(f"{project}/db", True)
        assert (outcome_of(Change.SYMLINK, Kind.ORDINARY, place) is Outcome.ALLOW) == expected


def test_every_kind_has_a_row_and_no_kind_of_gits_takes_a_link_unchecked(place_of):
    place = place_of("a")[0]
    allowing = {kind for kind in Kind if outcome_of(Change.SYMLINK, kind, place) is Outcome.ALLOW}
    assert allowing == {Kind.ORDINARY}


@pytest.mark.parametrize(
    "text",
    [
        "BASH_ENV=./rc.sh",
        "export  BASH_ENV = x",
        "\ufeffBASH_ENV=x",
        "A=1\r\nBASH_ENV=x\r\n",
        "A=1\rBASH_ENV=x",
        "BASH_ENV: x",
        "export 'BASH_ENV'=x",
        "BASH_ENV=\fx",
        "BASH_ENV=\n'x'",
    ],
)
def test_a_steering_variable_is_found_however_it_is_written(text):
    assert steering_variables(text.encode()) == ["BASH_ENV"]


@pytest.mark.parametrize(
    "text",
    [
        "PORT=3000",
        "# PATH=x",
        "DB_PATH=x",
        "PATH_PREFIX=/",
        "NODE_OPTIONS=--max-old-space-size=4096",
        "HOME=",
    ],
)
def test_an_applications_own_variables_pass(text):
    assert steering_variables(text.encode()) == []


@pytest.mark.parametrize("filling", [" ", "\n", "INDEX", "=", "PATH\n"])
@pytest.mark.parametrize("start", ["PATH=", "PIP_", "BASH_FUNC_", "export"])
def test_the_largest_env_file_is_checked_to_its_end(start, filling):
    text = f"{start}{filling * (10**6 // len(filling))}x\nLD_PRELOAD=x"
    assert "LD_PRELOAD" in steering_variables(text.encode())


def outcome_of_writing(root, name):
    with Guard(root) as guard:
        place = gate_of(guard).rulebook.for_changing().place(f"{root}/{name}", False)
        return outcome_of(Change.WRITE, kind_of(place, False), place)


def test_git_data_that_a_protected_link_leads_to(project, git):
    git("init", "--separate-git-dir", project / "store")
    assert outcome_of_writing(project, "store/logs/rc") is Outcome.ALLOW
    (project / ".envrc").symlink_to("store/logs/rc")
    assert outcome_of_writing(project, "store/logs/rc") is Outcome.REFUSE


def test_a_project_that_lies_in_anothers_git_folder(project):
    (inner := project / ".git/work").mkdir(parents=True)
    assert outcome_of_writing(inner, "a.py") is Outcome.ALLOW
    assert outcome_of_writing(inner, ".envrc") is Outcome.REFUSE
