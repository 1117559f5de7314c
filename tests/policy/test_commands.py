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
        ("db/migrations/a", "WRITE", "REFUSE"),
        (".git/modules/m/", "REMOVE", "ALLOW"),
        (".git/modules/m/HEAD", "CREATE", "CHECK"),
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
    git("init", "clone")
    git("remote", "add", "clone", "./clone/.git")
    with Guard(project, Policy(deny=["new.key", "/.git/x.patch"])) as guard:
        rules = gate_of(guard).rulebook.for_changing()

    def outcome(change, path, **facts):
        place = rules.place(f"{project}/{path}", False)
        return outcome_of(change, kind_of(place, False, **facts), place)

    assert outcome(Change.REMOVE, ".git/worktrees/unseen/index") is Outcome.REFUSE
    assert outcome(Change.REMOVE, ".git/worktrees/unseen/index.lock") is Outcome.ALLOW
    assert outcome(Change.CREATE, "store/HEAD") is Outcome.REFUSE
    assert outcome(Change.CREATE, "clone/.git/HEAD") is Outcome.CHECK
    assert outcome(Change.CREATE, "store/hooks/update") is Outcome.REFUSE
    assert outcome(Change.CREATE, "new.key", is_new_secret=True) is Outcome.ALLOW
    assert outcome(Change.WRITE, ".git/x.patch") is Outcome.REFUSE


def test_a_lifted_rule_no_longer_forbids_a_link_above_it(project):
    for lines, expected in (([], False), (["!/db/a"], True), (["!*"], True), (["!/db/b"], False)):
        with Guard(project, Policy(protect=["/db/a", *lines])) as guard:
            place = gate_of(guard).rulebook.for_changing().place(f"{project}/db", True)
        assert (outcome_of(Change.SYMLINK, Kind.ORDINARY, place) is Outcome.ALLOW) == expected


NEVER_A_COMMANDS = {"READ_ONLY", "DENIED", "PROTECTED", "GIT_HOOK"}
EVERY_KIND = set(Kind.__members__)


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        # Bytes land unchecked only where nothing obeys them. A lock's are checked when it is renamed.
        ("CREATE", {"ORDINARY", "GIT_DATA", "GIT_SYMLINK_PROBE", "GIT_LOCK"}),
        ("WRITE", {"ORDINARY", "GIT_DATA", "GIT_SYMLINK_PROBE"}),
        # Whoever reads a guarded name would follow a link, or hang at a FIFO.
        ("SYMLINK", {"ORDINARY"}),
        ("MKNOD", {"ORDINARY"}),
        # A virtualenv is often called `.env`. A folder in the place of one of git's files would stop git.
        ("MKDIR", {"ORDINARY", "GIT_DATA", "ENV_FILE", "TOP_HEAD"}),
        # The user's own git may hold the lock.
        ("METADATA", EVERY_KIND - NEVER_A_COMMANDS - {"GIT_LOCK", "GIT_UNKNOWN"}),
        # With a config go the user's settings.
        ("REMOVE", EVERY_KIND - NEVER_A_COMMANDS - {"GIT_LOCK", "GIT_CONFIG"}),
    ],
)
def test_the_only_kinds_that_take_a_change_without_a_condition(place_of, change, kinds):
    place = place_of("a")[0]
    assert {kind.name for kind in Kind if outcome_of(Change[change], kind, place) is Outcome.ALLOW} == kinds


def test_a_new_secret_is_an_ordinary_file_unless_it_is_loaded_or_is_pathguards(
    place_of, project, monkeypatch
):
    kinds = [kind_of(*place_of(name), is_new_secret=True) for name in ("id_rsa", ".env")]
    assert kinds == [Kind.ORDINARY, Kind.ENV_FILE]
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "state"))
    with Guard(project) as guard:
        place = gate_of(guard).rulebook.for_changing().place(f"{project}/state/pathguard/new", False)
    assert kind_of(place, False, is_new_secret=True) is Kind.DENIED


@pytest.mark.parametrize(
    ("rule", "path", "kind"),
    [
        ("logs/", ".git/logs/HEAD", "GIT_DATA"),
        ("*.patch", ".git/x.patch", "DENIED"),
        ("/.git/logs/", ".git/logs/HEAD", "DENIED"),
        ("vendor/", "vendor/a/.git/logs/HEAD", "DENIED"),
        ("logs/", "a/logs/b.lock", "DENIED"),
    ],
)
def test_a_deny_rule_holds_in_gits_folder_unless_it_matches_by_chance(project, rule, path, kind):
    with Guard(project, Policy(deny=[rule])) as guard:
        place = gate_of(guard).rulebook.for_changing().place(f"{project}/{path}", False)
    assert kind_of(place, False) is Kind[kind]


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


def test_no_hook_is_removed_from_a_git_folder_outside_the_roots(project, git, tmp_path):
    git("-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "--allow-empty", "-m", "a")
    git("worktree", "add", tmp_path / "tree")
    with Guard(tmp_path / "tree") as guard:
        place = gate_of(guard).rulebook.for_changing().place(f"{project}/.git/hooks/pre-commit", False)
    assert outcome_of(Change.REMOVE, kind_of(place, False), place) is Outcome.REFUSE
