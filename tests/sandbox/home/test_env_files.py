"""A denied env file: never read as empty in silence, open by key, and left alone if git shows it anyway."""

import pytest

from support import needs

COMMIT = "echo $RANDOM >> work.txt && git add -A && git commit -qm work"


def test_reading_one_as_empty_is_told_with_the_cure(either):
    either.build(".env.local = VITE_API=1\napi/.env = KEY=MARK\nother/.env = # nothing")
    either.ok("ls -lR; stat .env.local; cat other/.env")
    first, second = either.run("cat .env.local .env.local api/.env").denials
    assert (first.kind, first.path) == ("warning", f"{either.root}/.env.local")
    assert "read '.env.local' as empty" in first.message
    assert "`pathguard allow dotenv 'VITE_*'`" in first.message
    assert "'api/.env'" in second.message


def test_a_key_that_a_command_fails_for_is_named(either):
    either.build(".env = DB_URL=MARK")
    done = either.run("set -u; . ./.env; echo $DB_URL")
    assert "`pathguard allow dotenv DB_URL`" in done.denials[-1].message


def test_one_that_appears_while_a_command_runs_is_told_too(either):
    either.open(dotenv=["A"])
    process = either.with_a_secret().paused("until ! grep -q VITE .env; do sleep .01; done; cat .env")
    (either.root / "saved").write_text("A=1\nVITE_B=2\n")
    (either.root / "saved").rename(either.root / ".env")
    done = either.resume(process)
    assert done.stdout == "A=1\n"
    assert "VITE_*" in done.denials[0].message


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_chosen_keys_and_no_others(either, ending):
    lines = [
        "\ufeffVITE_A=1 # was MARK",
        "export VITE_B = 'two words'",
        'KEY="-----BEGIN',
        "VITE_IN_A_KEY=MARK",
        '-----END"',
        "# VITE_OLD=MARK",
        "NOT_VITE_C=MARK",
        "vite_d=MARK",
        "VITE_E=",
        "SECRET='a",
        "VITE_F=MARK'",
        "VITE_G=a#b",
    ]
    (either.root / ".env").write_bytes(ending.join(lines).encode())
    either.open(dotenv=["VITE_*"])
    assert either.ok("cat .env") == "VITE_A=1\nVITE_B='two words'\nVITE_E=\nVITE_G=a#b\n"
    assert "only the allowed keys" in either.run("cat .env; false").denials[0].message
    either.stops("echo VITE_X=1 >> .env")


@pytest.mark.parametrize(
    "text",
    [
        'A="unclosed\nKEY=MARK\nOTHER="x"',
        "A='unclosed\n  export KEY = MARK\n# it's old",
        "A='unclosed\n# KEY=MARK\nOTHER='x'",
        "A=`unclosed\nKEY: MARK\nOTHER=`date`",
        "?='\nA='\nKEY=MARK\n'",
    ],
)
def test_a_runaway_quote_shows_no_other_key(either, text):
    (either.root / ".env").write_text(f"B=1\n{text}\n")
    either.open(dotenv=["A", "B"])
    done = either.run("cat .env")
    assert done.stdout == "B=1\n"
    assert "without A, whose quoted value" in done.denials[0].message


def test_only_a_grant_that_would_help_is_offered(either):
    (either.root / ".env").write_text('API_KEY=x\nAPI_URL="unclosed\nKEY=MARK\nOTHER="x"\n')
    either.open(dotenv=["API_URL"])
    done = either.run("echo API_KEY is not set >&2; echo API_URL is not set >&2; exit 1")
    told = " ".join(denial.message for denial in done.denials)
    assert "allow dotenv API_KEY" in told and "allow dotenv API_URL" not in told


@pytest.mark.parametrize(
    "value",
    ['"-----BEGIN KEY-----\nMIIB\nAQ==\n-----END KEY-----"', "'MIIB\nAQA='", """'{\n  "a": "b=c"\n}'"""],
)
def test_an_allowed_value_may_have_several_lines(either, value):
    (either.root / ".env").write_text(f"A={value}\nKEY=MARK\n")
    either.open(dotenv=["A"])
    assert either.ok("cat .env") == f"A={value}\n"


def test_a_linked_one_gives_keys_only_from_within_the_roots(either):
    either.build(".env = A=1\napp/.env -> ../.env\nbad/.env -> ../../out/.env\n../out/.env = A=MARK")
    either.open(dotenv=["A"])
    assert either.run("cat app/.env bad/.env").stdout == "A=1\n"


def test_the_file_tools_still_refuse_it(either):
    either.build(".env = A=1")
    either.open(dotenv=["A"])
    assert not either.guard.check(".env")


@needs("git")
class TestTracked:
    @pytest.fixture(autouse=True)
    def tracked(self, either):
        either.build(".env = PORT=1")
        either.unconfined(f"git init -q; {COMMIT}")

    def test_git_works(self, either):
        assert either.ok("git status --porcelain; git diff; cat .env") == "PORT=1"
        either.ok(
            f"git switch -qc side && {COMMIT} && echo x >> work.txt && git stash -q && git rebase -q main"
        )

    def test_git_can_cross_a_change_to_it(self, either):
        either.unconfined(f"git switch -qc side; echo PORT=2 > .env; {COMMIT}")
        assert either.ok("git switch -q main; cat .env") == "PORT=1"
        assert either.ok("git merge -q side; cat .env; git status --porcelain") == "PORT=2\n"

    @pytest.mark.parametrize("then", ["true", "git update-index --assume-unchanged .env"])
    def test_once_changed_it_is_masked(self, either, then):
        either.ok(then)
        (either.root / ".env").write_text("K=MARK")
        either.stops("cat .env")

    def test_a_change_while_a_command_runs_masks_it(self, either):
        process = either.with_a_secret().paused("while cat .env > /dev/null; do sleep .01; done; echo closed")
        (either.root / ".env").write_text("K=MARK and more")
        assert either.resume(process).stdout == "closed\n"

    def test_the_users_own_rule_still_masks_it(self, either):
        either.open(deny=[".env"])
        either.stops("cat .env")

    def test_a_command_still_cannot_make_it_steer_the_host(self, either):
        either.run("echo LD_PRELOAD=x > .env")
        assert "LD_PRELOAD" not in (either.root / ".env").read_text()

    def test_one_that_a_filter_encrypts_is_masked(self, either):
        either.build(".gitattributes = .env filter=crypt\n.env = K=MARK")
        either.unconfined(f"git config filter.crypt.clean 'tr A-Z N-ZA-M'; {COMMIT}")
        either.stops("cat .env")
