"""The user's git behaves the same inside, or the difference is said."""

import os
import subprocess

import pytest

from support import needs
from support.trees import build, snapshot

pytestmark = needs("git")
COMMIT = "echo $RANDOM >> work.txt && git add -A && git commit -qm work"
REFUSING = '#!/bin/sh\necho "refused, in sandbox: $PATHGUARD_SANDBOX"; exit 1\n'


@pytest.fixture
def configure(home):
    def configure(text):
        with open(home / ".gitconfig", "a") as file:
            file.write(text + "\n")

    return configure


def messages(done):
    return " ".join(denial.message for denial in done.denials)


@pytest.mark.parametrize(
    "setup",
    [
        "git config --global core.hooksPath '~/hooks'",
        "git config core.hooksPath ~/hooks",
        "rm -r .git/hooks; ln -s ~/hooks .git/hooks",
        "ln -s ~/hooks/pre-commit .git/hooks/pre-commit",
        "ln -s $(realpath --relative-to .git/hooks ~/hooks/pre-commit) .git/hooks/pre-commit",
        "mkdir ~/own; ln -s ../hooks/pre-commit ~/own/; git config --global core.hooksPath ~/own",
        "printf '[core]\\nhooksPath = ~/hooks' > ~/work.inc; "
        "git config --global includeIf.gitdir:$PWD/.path work.inc",
    ],
)
def test_a_hook_outside_the_project_runs_inside(either, write, setup):
    write("hooks/pre-commit", REFUSING, 0o755)
    either.unconfined(f"git init -q; {setup}")
    done = either.run(COMMIT)
    assert (done.returncode, done.stderr) == (1, "refused, in sandbox: 1\n")


@pytest.mark.parametrize("link", [".git/hooks -> {H}/private", ".git/hooks/pre-commit -> {H}/private/s"])
def test_a_hook_link_shows_nothing_but_hooks(either, home, write, link):
    write("private/s", "MARK")
    either.unconfined("git init -q; rm -r .git/hooks")
    either.build(link.format(H=home))
    either.stops("cat ~/private/s")


def test_filters_aliases_and_habits_apply(either, home, write, configure):
    write("scripts/shout", "#!/bin/sh\ntr a-z A-Z", 0o755)
    write("scripts/hello", "#!/bin/sh\necho hello", 0o755)
    write(".config/git/attributes", "*.txt filter=shout\n")
    write(".config/git/ignore", "*.log\n")
    configure(
        f'[filter "shout"]\nclean = {home}/scripts/shout\n[alias]\nhi = !{home}/scripts/hello\n'
        "[status]\nshort"
    )
    either.build("a.txt = quiet\na.log = x")
    assert (
        either.ok("git init -q; git add -A; git status; git hi; git show :a.txt") == "A  a.txt\nhello\nQUIET"
    )


@pytest.mark.parametrize("start", ["", "GIT_CONFIG_NOSYSTEM=1"])
def test_attributes_from_a_file_that_the_settings_name_apply(either, write, configure, start):
    write("my attributes", "\ufeff*.txt mark\r\n")
    configure("[core]\nattributesFile = ~/my attributes")
    either.build(".mcp.json = {}")
    either.unconfined("git init -q")
    assert either.ok(f"{start} git check-attr mark a.txt") == "a.txt: mark: set\n"


def test_other_files_apply_where_the_users_own_is_granted(either, home, write):
    write(".config/git/config", "[alias]\nhi = !echo hello")
    either.open(read=[home / ".gitconfig"])
    assert either.ok("git hi; git config user.name") == "hello\nAda\n"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("alias.a", "log --author=Jane --patch --sort=-authordate HEAD"),
        ("alias.a", "format-patch origin/main"),
        ("alias.a", "diff 4b825dc642cb6eb9a060e54bf8d69288fbee4904"),
        ("alias.a", "!f(){ echo https://a.test/${1#origin/}/pulls?expand=1; }; f"),
        ("alias.token", '!curl -H "Authorization: $TOKEN" https://x:$TOKEN@a.test'),
        ("filter.nb.clean", "nbstripout --extra-keys metadata.authors metadata.kernelspec"),
        ("url.ssh://git@a.test/.insteadof", "https://git@a.test/"),
        ("trailer.co.key", "Co-authored-by"),
        ("color.status.header", "bold"),
        ("secrets.patterns", "(AWS|aws)_SECRET=[A-Z]{40}"),
        ("other.switch", "yes"),
    ],
)
def test_an_ordinary_setting_is_not_taken_for_a_credential(either, name, value):
    either.unconfined(["git", "config", "--global", name, value])
    assert either.ok(["git", "config", name]) == f"{value}\n"


def test_missing_credentials_are_not_blamed_for_the_proxys_refusal(either, configure):
    configure("[credential]\nhelper = store")
    (denial,) = either.run("git ls-remote https://bad.test/a.git").denials
    assert "Refused to connect to bad.test" in denial.message
    failing = "git config user.name; echo 'fatal: {}'; false".format
    assert "none of the user's credentials" in messages(either.run(failing("returned error: 403")))
    assert messages(either.run(failing("bad object 14031"))) == ""


def test_a_provider_for_git_secrets_is_sifted_as_any_program(either, configure):
    configure("[secrets]\nproviders = cat patterns\nproviders = curl https://u:MARK@a.test/patterns")
    kept, refusing = either.ok("git config --get-all secrets.providers").splitlines()
    assert kept == "cat patterns" and "seems to hold a credential" in refusing and "MARK" not in refusing


def test_a_commit_with_a_trailer(either):
    either.ok("git init -q; git commit -q --allow-empty -m x --trailer a:b")
    assert "a: b" in either.unconfined("git log")


def test_a_template_folder_is_used(either, write, configure):
    write("template/info/exclude", "from the template")
    configure("[init]\ntemplateDir = ~/template")
    assert either.ok("git init -q $TMPDIR/new; cat $TMPDIR/new/.git/info/exclude") == "from the template"


def test_a_filter_that_holds_a_credential_does_not_let_the_file_through(either, configure):
    configure('[filter "crypt"]\nclean = PASSWORD=MARK sed s/a/b/')
    either.build(".gitattributes = a filter=crypt\na = a")
    done = either.run("git init -q; git add a")
    assert done.returncode != 0
    assert "filter.crypt.clean seems to hold a credential" in done.stderr


def test_a_global_setting_can_be_made_for_one_command(either, home):
    before = (home / ".gitconfig").read_text()
    assert either.ok("git config --global user.name Bo; git config user.name") == "Bo\n"
    assert (either.ok("git config user.name"), (home / ".gitconfig").read_text()) == ("Ada\n", before)


@needs("ssh-keygen", "ssh-agent", "ssh-add")
class TestSigning:
    @pytest.fixture(autouse=True)
    def key(self, either, home, configure):
        either.unconfined("git init -q; mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id_ed25519")
        configure("[gpg]\nformat = ssh\n[commit]\ngpgSign = true\n[user]\nsigningKey = ~/.ssh/id_ed25519")

    def is_signed(self, bench):
        return "gpgsig" in bench.unconfined("git cat-file commit HEAD")

    def test_an_unsigned_commit_is_told(self, either):
        done = either.run(COMMIT)
        assert (done.returncode, self.is_signed(either)) == (0, False)
        assert "commits are not signed" in messages(done)
        assert ".ssh" not in messages(done)
        either.ok("git status; git switch -qc other; git log")
        either.unconfined("git commit -q --amend --no-edit")
        assert self.is_signed(either)

    @pytest.mark.parametrize("command", ["git commit -S --allow-empty -m x", "git tag -sm x x"])
    def test_a_signature_that_is_asked_for_fails_with_the_reason(self, either, command):
        either.unconfined(COMMIT)
        done = either.run(command)
        assert "pathguard allow socket '$SSH_AUTH_SOCK'" in messages(done)
        assert "allow read" not in messages(done)

    def test_with_the_agent_it_is_signed(self, either, monkeypatch):
        monkeypatch.setenv("SSH_AUTH_SOCK", str(socket := either.top / "agent"))
        with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
            try:
                either.until(socket.exists)
                either.until(
                    lambda: (
                        not subprocess.run(
                            ["ssh-add", "-q", os.path.expanduser("~/.ssh/id_ed25519")]
                        ).returncode
                    )
                )
                either.open(sockets=["$SSH_AUTH_SOCK"])
                either.ok(COMMIT)
            finally:
                agent.terminate()
        assert self.is_signed(either)


@pytest.mark.parametrize(
    ("setup", "key", "folder"),
    [
        ("git init -q --separate-git-dir ../store", "write", "store"),
        ("git init -q; mv .git ../store; ln -s ../store .git", "write", "store"),
        (f"(cd ../out; git init -q; {COMMIT}); git clone -q --shared ../out .", "read", "out/.git/objects"),
    ],
    ids=["separate", "linked", "shared"],
)
def test_a_repository_that_is_kept_elsewhere_names_a_cure_that_works(either, setup, key, folder):
    either.unconfined(f"{setup}; {COMMIT}")
    work = f"{COMMIT} && git log --oneline"
    assert f"`pathguard allow {key} {either.top / folder}`" in messages(either.run(work))
    either.open(**{key: [either.top / folder]})
    assert either.ok(work) == either.unconfined("git log --oneline")
    either.stops("echo x > $(git rev-parse --git-path hooks)/pre-commit")


def test_a_root_in_a_repositorys_sub_folder_names_the_repository(either):
    build(either.root, "sub/a = a")
    either.unconfined("git init -q")
    either.open(either.root / "sub")
    assert f"--root {either.root}" in messages(either.run("git status"))


class TestHusky:
    """Its `prepare` script, which each `npm install` runs, does just this."""

    PREPARE = (
        "git config core.hooksPath .husky/_; rm -f .husky/_/husky.sh; mkdir -p .husky/_; "
        "cp helper .husky/_/h; echo {} > .husky/_/pre-commit; echo old > .husky/_/husky.sh"
    )

    @pytest.fixture(autouse=True)
    def installed(self, either):
        either.unconfined(f"git init -q; echo h > helper; {self.PREPARE.format('same')}")

    def test_writing_the_same_again_is_no_change(self, either):
        before = snapshot(either.root / ".husky")
        either.ok(f"set -e; {self.PREPARE.format('same')}")
        assert (snapshot(either.root / ".husky"), either.set_aside()) == (before, {})

    @pytest.mark.parametrize("change", [PREPARE.format("evil"), "rm .husky/_/h", "echo evil >> .husky/_/h"])
    def test_anything_else_never_reaches_the_host(self, either, change):
        before = snapshot(either.root / ".husky")
        assert [denial.reason for denial in either.run(change).denials] == ["protected"]
        assert snapshot(either.root / ".husky") == before
        either.unconfined(change)
        assert snapshot(either.root / ".husky") != before


def test_a_masked_file_is_passed_over_also_with_gits_settings_off(either):
    """As in Gemini CLI's checkpoints."""
    either.unconfined("git init -q; echo A=1 >.env; touch a")
    adding = "export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_SYSTEM=/dev/null; git add -A; git ls-files"
    assert either.ok(adding) == "a\n"
    assert either.unconfined(adding) == ".env\na\n"
