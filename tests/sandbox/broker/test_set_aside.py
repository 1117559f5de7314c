"""A command's new protected file is kept where the host does not look, until the user asks for it."""

import json
import os
import tempfile
import time

import pytest

from pathguard import Journal
from pathguard.sandbox.broker.aside import MAX_SET_ASIDE
from support.inotify import watching
from support.trees import build

ROUTES = {
    "open": "echo x > {name}",
    "rename": "echo x > draft; mv draft {name}",
    "link": "echo x > draft; ln draft {name}; rm draft",
    "copy from /tmp": "echo x > $TMPDIR/draft; mv $TMPDIR/draft {name}",
    "through a link": "ln -s {name} way; echo x > way; rm way",
    "left open": "exec 3> {name}; echo x >&3",
}


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
@pytest.mark.parametrize("name", [".envrc", ".vscode/tasks.json", "new/deep/pathguard.toml"])
def test_a_new_protected_file_is_set_aside_and_can_be_put_back(either, name, route):
    result = either.run(f"set -e; mkdir -p $(dirname {name}); {route.format(name=name)}")
    assert result.returncode == 0
    assert not os.path.lexists(either.root / name) and not (either.root / ".vscode").exists()
    (item,) = either.set_aside().values()
    assert [(denial.kind, str(item) in denial.message) for denial in result.denials] == [("set aside", True)]
    with Journal(either.guard) as journal:
        journal.undo(journal.log(refusals=True)[0].id)
    assert (either.root / name).read_text() == "x\n"


def test_it_is_not_on_the_host_even_for_a_moment(either):
    script = "; ".join(f"({route.format(name='.envrc')}; rm -f .envrc)" for route in ROUTES.values())
    for run, expected in ((either.run, set()), (either.unconfined, {".envrc"})):
        with watching(either.root, [".envrc"]) as seen:
            run(f"TMPDIR=${{TMPDIR:-../out}}; {script}")
        assert seen == expected


@pytest.mark.parametrize("name", [".claude", ".codex", ".gemini", ".cursor", ".agents", ".opencode"])
def test_what_an_agent_loads_is_protected_at_any_depth(either, name):
    either.build(f"old/{name}/skills/a/SKILL.md = mine")
    either.run(f"mkdir -p sub/{name}/skills/x; echo hook > sub/{name}/skills/x/SKILL.md")
    assert os.listdir(either.root / "sub") == []
    assert (either.set_aside()[f"sub/{name}"] / "skills/x/SKILL.md").read_text() == "hook\n"
    either.stops(f"echo hook > old/{name}/skills/a/SKILL.md")


def test_a_folder_cannot_be_renamed_into_a_protected_one(either):
    result = either.run("mkdir draft; echo x > draft/tasks.json; mv draft .vscode")
    assert (result.returncode, os.listdir(either.root)) == (0, [])
    assert (either.set_aside()[".vscode"] / "tasks.json").read_text() == "x\n"


def test_a_scaffold_goes_on(either):
    template = build(either.top / "out", "t/.vscode/a.json = {}\nt/.cursor/rules/b = x\nt/src/main.py = pass")
    either.unconfined(f"tar -cf app.tar -C {template}/t .")
    assert either.run("tar -xf app.tar --no-same-owner && rm app.tar").returncode == 0
    assert (os.listdir(either.root), sorted(either.set_aside())) == (["src"], [".cursor", ".vscode"])


def test_in_the_users_protected_folder_a_new_file_is_an_error(either):
    either.build(".vscode/settings.json = {}")
    result = either.stops("echo x > .vscode/tasks.json")
    assert ([denial.kind for denial in result.denials], either.set_aside()) == (["refused"], {})


def test_a_copy_of_the_projects_own_file_lands_and_can_be_removed_later(either):
    either.build(".claude/settings.json = mine\n.mcp.json = {}")
    either.ok("mkdir copy; cp -r .claude .mcp.json copy")
    assert (either.root / "copy/.claude/settings.json").read_text() == "mine"
    assert either.run("echo x >> copy/.mcp.json").returncode == 1
    either.ok("rm -r copy")


def test_a_copied_link_does_not_bring_the_commands_bytes(either):
    either.build("config/mcp.json = mine\n.mcp.json -> config/mcp.json")
    either.run("mkdir -p a/config; echo theirs > a/config/mcp.json; cp -P .mcp.json a")
    either.run("mkdir -p b/config; cp -P .mcp.json b; echo theirs > b/config/mcp.json")
    either.ok("mkdir c; cp -P .mcp.json c; cp -r config c")
    assert {
        path.parent.name: path.read_text() for path in either.root.glob("*/.mcp.json") if path.exists()
    } == {"c": "mine"}


def test_a_copy_that_the_user_has_edited_is_theirs(either):
    either.build(".mcp.json = {}")
    either.ok("mkdir copy; cp .mcp.json copy")
    (either.root / "copy/.mcp.json").write_text("mine")
    either.stops("rm -r copy")


def test_denying_a_protected_name_keeps_it_protected(either):
    either.open(deny=[".env*"])
    result = either.run("touch .envrc .env.new")
    assert os.listdir(either.root) == [".env.new"]
    assert len(result.denials) == 1


class TestEnvFiles:
    @pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
    def test_one_that_steers_programs_is_set_aside_or_refused(self, either, route):
        result = either.run(route.replace("echo x", "echo BASH_ENV=./rc.sh").format(name=".env"))
        assert not os.path.lexists(either.root / ".env")
        assert "BASH_ENV" in result.denials[0].message

    def test_a_copy_of_the_example_works_at_once(self, either):
        either.build(".env.example = PORT=3000")
        assert either.ok("cp .env.example .env && echo ' # a' >> .env && . ./.env && echo $PORT") == "3000\n"
        assert (either.root / ".env").read_text() == "PORT=3000 # a\n"

    def test_a_program_reads_back_what_it_has_just_written(self, either):
        code = """
            for number in range(50):
                with open(".env", "w") as file:
                    file.write(f"N={number}")
                assert open(".env").read() == f"N={number}"
        """
        either.ok(either.python(code))

    @pytest.mark.parametrize(
        ("script", "name"),
        [
            ("exec 3> .env.tmp; mv .env.tmp .env; echo A=1 >&3", ".env"),
            ("exec 3> .env; mv .env plain; echo A=1 >&3", "plain"),
            ("mkdir d; exec 3> d/.env; mv d e; echo A=1 >&3", "e/.env"),
            ("exec 3> .env; mv .env missing/x 2>&-; echo A=1 >&3", ".env"),
            ("exec 3> .env; flock 3; flock -u 3; /bin/true; echo A=1 >&3", ".env"),
            ("exec 3> .env; flock -x 3; echo A=1 >> .env", ".env"),
            ("(echo A=1 > /dev/stdout) > .env", ".env"),
            ("echo A=1 > t; touch -d 2020-01-01 t old; mv t .env; ! test .env -nt old", ".env"),
        ],
    )
    def test_no_write_is_lost(self, either, script, name):
        either.ok(script)
        assert (either.root / name).read_text() == "A=1\n"

    def test_a_renamed_one_is_still_checked(self, either):
        result = either.run("exec 3> .env.tmp; echo A=1 >&3; mv .env.tmp .env; echo BASH_ENV=x >&3")
        assert ((either.root / ".env").read_text(), len(result.denials)) == ("A=1\n", 1)

    def test_one_in_a_folder_that_is_closed_meanwhile(self, either):
        result = either.run("mkdir d; exec 3> d/.env; chmod 555 d; echo BASH_ENV=x >&3")
        assert ((either.root / "d/.env").read_text(), len(result.denials)) == ("", 1)

    @pytest.mark.parametrize("name", [".env", "id_rsa"])
    def test_a_later_command_can_remove_one_until_the_user_edits_it(self, either, name):
        either.open(waive="deny")
        either.ok(f"mkdir a b; echo A=1 | tee a/{name} b/{name}")
        either.build(f"b/{name} = MARK")
        assert either.run("mv a c").returncode == 1
        either.ok("rm -r a")
        either.stops("rm -r b")

    def test_a_later_line_is_checked_too(self, either):
        result = either.run("echo A=1 > .env; cat .env; echo LD_PRELOAD=./x.so >> .env")
        assert ((either.root / ".env").read_text(), len(result.denials)) == ("A=1\n", 1)
        assert either.set_aside()[".env"].read_text() == "A=1\nLD_PRELOAD=./x.so\n"


def test_state_on_another_file_system(either, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as state:
        monkeypatch.setenv("XDG_STATE_HOME", state)
        either.run("mkdir draft; echo x > draft/tasks.json; ln -s ../../out/s.txt draft/l; mv draft .vscode")
        assert os.listdir(either.root) == []
        item = either.set_aside()[".vscode"]
        assert ((item / "tasks.json").read_text(), (item / "l").is_symlink()) == ("x\n", True)
        either.sandbox.close()  # or it would still be using the state folder


def test_what_the_first_release_set_aside_is_restored(either, home):
    either.ok("true")
    (state,) = home.glob(".local/state/pathguard/projects/*")
    for number, (name, tree) in enumerate({".envrc": "item = mine", ".vscode": "item/a.json = {}"}.items()):
        slot = build(state / f"aside/20260101-000000-0000000{number}", tree)
        note = {"version": 1, "path": str(either.root / name), "time": time.time()}
        (slot / "note.json").write_text(json.dumps(note))
    with Journal(either.guard) as journal:
        for entry in journal.log(refusals=True):
            journal.undo(entry.id)
    assert [(either.root / name).read_text() for name in (".envrc", ".vscode/a.json")] == ["mine", "{}"]


def test_a_refusal_is_reported_whatever_the_command_does_with_its_output(either):
    either.build(".mcp.json = {}")
    result = either.cli("run", "--", "sh", "-c", "exec >&- 2>&-; echo x > .mcp.json; true")
    assert result.returncode == 0 and "Refused to write '.mcp.json'" in result.stderr.replace('"', "'")
    assert ".mcp.json" in either.cli("log", "--refusals").stdout


def test_a_long_list_is_cut_and_only_so_much_is_kept(either):
    code = f"""
        import os
        for number in range({MAX_SET_ASIDE + 1}):
            os.mkdir(f"{{number}}")
            open(f"{{number}}/pathguard.toml", "w").close()
    """
    result = either.run(either.python(code))
    assert "Disk quota exceeded" in result.stderr
    assert (list(either.root.glob("*/*")), len(either.set_aside())) == ([], MAX_SET_ASIDE)
    assert [denial.reason for denial in result.denials] == ["protected"] * 50 + ["limit"]
