"""One file, a socket, a device or a value, under each name that the user has for it."""

import json
import os
import socket
import stat
import subprocess

import pytest

from pathguard import Denied, Guard, Policy, PolicyError, SandboxError, Tools
from support import needs
from support.trees import build

CONNECT = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make this")


def messages(done):
    return " ".join(denial.message for denial in done.denials)


@pytest.fixture
def listen():
    with socket.socket(socket.AF_UNIX) as server:

        def listen(path):
            server.bind(str(path))
            server.listen()
            return path

        yield listen


class TestOneFile:
    @pytest.fixture
    def file(self, tmp_path):
        return build(tmp_path.resolve(), "out/one = 1\nout/s.txt = MARK") / "out/one"

    def test_read(self, either, file):
        either.open(read=[file])
        assert either.ok(["cat", file]) == either.guard.read_text(file) == "1"
        either.stops(f"cat {file.parent}/s.txt")
        either.stops(f"echo 2 >> {file}")
        with pytest.raises(Denied, match="read-only"):
            either.guard.write_text(file, "2")

    @pytest.mark.parametrize("broker", [True, False])
    def test_write(self, either, file, broker):
        either.open(write=[file], broker=broker)
        either.guard.write_text(file, "2")
        either.ok(f"echo 3 >> {file}")
        assert file.read_text() == "23\n"
        either.run(f"cd {file.parent}; touch new; ln -sf s.txt one; rm one; mv one two")
        assert sorted(os.listdir(file.parent)) == ["one", "s.txt"]
        assert not file.is_symlink()

    @pytest.mark.parametrize("name", ["s.txt", ".", "one/../s.txt", "ONE", "one2"])
    def test_its_neighbours_stay_closed(self, file, name):
        build(file.parents[1], "proj/")
        with Guard(file.parents[1] / "proj", Policy(write=[file])) as guard:
            assert not guard.check(f"{file.parent}/{name}")
            assert not guard.check(file, "delete")

    def test_it_gives_nothing_once_it_is_a_link_or_a_folder(self, either, file):
        either.open(read=[file])
        for entry in ("one -> s.txt", "one/s = MARK"):
            file.unlink()
            build(file.parent, entry)
            assert not (either.guard.check(file) or either.guard.check(file / "s"))
            with pytest.raises(SandboxError, match="moved or removed"):
                either.run("true")

    def test_the_tools_edit_it_and_rewind_takes_all_back(self, kept, file):
        kept.open(write=[file])
        assert str(file) in kept.tools.call("list_allowed_directories").text
        assert not kept.tools.call(
            "edit_file", {"path": str(file), "edits": [{"oldText": "1", "newText": "2"}]}
        ).is_error
        kept.ok(f"echo 3 >> {file}")
        kept.journal.rewind(since="1h")
        assert file.read_text() == "1"

    def test_pathguards_own_settings_cannot_be_granted(self, either, write):
        file = write(".config/pathguard/config.toml", "# MARK")
        either.open(write=[file])
        assert not either.guard.check(file)
        either.stops(f"cat {file}")


class TestSpellings:
    def test_a_project_behind_a_link(self, either, monkeypatch):
        build(either.top, "way -> .\nshort -> way/proj\nproj/a.txt = a\nunused -> out")
        monkeypatch.setenv("PWD", str(spelt := either.top / "short"))
        either.open(either.top / "way/proj")
        assert either.ok(f"echo $PWD; cp $PWD/a.txt {either.top}/way/proj/b; cat b") == f"{spelt}\na"
        either.stops(f"cat {either.top}/way/out/s.txt")
        either.stops(f"ls {either.top}/unused/")
        either.stops(f"touch {spelt}/pathguard.toml; test -e pathguard.toml")

    def test_a_home_behind_a_link(self, either, home, monkeypatch):
        build(home, "code/app/a = a\n.cache/pip/b = b\n.npmrc = fund=false")
        (spelt := either.top / "me").symlink_to(home)
        monkeypatch.setenv("HOME", str(spelt))
        either.open(home / "code/app")
        assert (
            either.ok(f"echo ~; cat ~/code/app/a {home}/.cache/pip/b ~/.npmrc") == f"{spelt}\nabfund=false\n"
        )

    def test_a_link_in_the_home_to_the_disk_with_the_project(self, either, home):
        (home / "code").symlink_to(either.top)
        either.ok("touch ~/code/proj/a")
        assert (either.root / "a").exists()

    def test_a_granted_file_or_folder_behind_a_link(self, either, home):
        build(home, f"dotfiles/npmrc = _auth=1\n.npmrc -> dotfiles/npmrc\n.data -> {either.top}/out")
        either.open(read=["~/.npmrc"], write=["~/.data"])
        assert either.ok("cat ~/.npmrc; touch ~/.data/new") == "_auth=1"
        assert (either.top / "out/new").exists()


class TestSockets:
    def test_one_outside(self, either, listen):
        path = listen(either.top / "out/db.sock")
        (either.top / "run").symlink_to("out")
        probe = either.python(CONNECT, either.top / "run/db.sock")
        either.stops(probe)
        either.open(sockets=[either.top / "run/db.sock"])
        either.ok(probe)
        either.stops(f"cat {path.parent}/s.txt")
        either.stops(f"chmod 777 {path}")

    def test_one_in_a_granted_folder_names_the_flag(self, either, listen):
        path = listen(either.top / "out/db")
        either.open(read=[path.parent])
        assert f"--allow-socket {path}" in messages(either.stops(either.python(CONNECT, path)))
        either.open(read=[path.parent], sockets=[path])
        either.ok(either.python(CONNECT, path))

    def test_dockers_comes_with_a_warning_and_its_variable(self, either, listen, monkeypatch):
        monkeypatch.setenv("DOCKER_HOST", f"unix://{listen(path := either.top / 'docker.sock')}")
        refused = messages(either.run(f"echo Cannot connect to the Docker daemon at unix://{path}.; false"))
        assert f"`pathguard allow socket {path}`" in refused
        assert "way out" in refused
        either.open(sockets=[path])
        done = either.run("echo $DOCKER_HOST")
        assert (done.stdout, done.unenforced[-1]) == (
            f"unix://{path}\n",
            f"'{path}' is granted, and is a way out of the sandbox",
        )

    def test_a_command_cannot_aim_the_grant_at_another(self, either, listen):
        other = listen(either.top / "out/other")
        either.ok(f"ln -s {other} db")
        either.open(sockets=["db"])
        with pytest.raises(SandboxError, match="a link that commands can change"):
            either.run("true")

    @pytest.mark.parametrize(
        ("policy", "cause"),
        [
            ({"sockets": ["../none"]}, "No such file"),
            ({"sockets": ["../out"]}, "is not a socket"),
            ({"sockets": ["$NOT_SET"]}, "that variable is not set"),
            ({"devices": ["/dev/none"]}, "No such file"),
            ({"devices": ["../out"]}, "is not a device"),
            ({"devices": ["/dev"]}, "is not a device"),
            ({"devices": ["/dev/shm"]}, "is not a device"),
        ],
    )
    def test_a_bad_one_runs_nothing(self, either, policy, cause):
        either.open(**policy)
        with pytest.raises(SandboxError, match=cause):
            either.run("touch ran")
        assert not (either.root / "ran").exists()

    def test_one_that_a_file_names_may_be_missing(self, either, write):
        write(".config/pathguard/config.toml", '[process]\nsockets = ["/run/none.sock"]')
        assert "'/run/none.sock' cannot be used" in either.run("true").unenforced[-1]

    def test_landlock_needs_the_broker_for_it(self, landlocked, listen):
        landlocked.open(sockets=[listen(landlocked.top / "db")], broker=False)
        with pytest.raises(SandboxError, match=r"Granting the socket .* needs the broker"):
            landlocked.run("true")


class TestDevices:
    @as_root
    def test_one_in_a_granted_folder_names_the_flag(self, either):
        os.mknod(path := either.top / "out/zero", stat.S_IFCHR | 0o666, os.makedev(1, 5))
        either.open(read=[path.parent])
        assert f"--allow-device {path}" in messages(either.stops(f"head -c1 {path}"))
        either.open(read=[path.parent], devices=[path])
        assert either.ok(f"head -c1 {path}") == "\0"

    @as_root
    def test_one_outside_is_read_and_written_but_not_changed(self, either):
        os.mknod(path := either.top / "out/zero", stat.S_IFCHR | 0o666, os.makedev(1, 5))
        either.stops(f"head -c1 {path}")
        either.open(devices=[path])
        assert either.ok(f"echo 1 > {path}; head -c1 {path}") == "\0"
        either.stops(f"chmod 600 {path}")

    def test_a_missing_gpu_names_the_flag(self, either):
        assert "`pathguard allow device /dev/nvidia0`" in messages(either.run("cat /dev/nvidia0"))
        assert "allow read" not in messages(either.run("cat /dev/nvidia0"))


class TestValues:
    def test_set(self, either):
        either.open(set={"MODE": "a b\n$c", "spring.profile": "x"})
        assert either.ok(["printenv", "MODE", "spring.profile"]) == "a b\n$c\nx\n"
        assert either.ok("echo $MODE", env={"MODE": "call"}) == "call\n"

    @pytest.mark.parametrize("value", [{"A": 1}, {"": "x"}, {"A=B": "x"}, {"A": "\0"}, ["A=x"], "A=x"])
    def test_a_bad_one(self, value):
        with pytest.raises(PolicyError, match=r"process\.set"):
            Policy(set=value)

    @pytest.mark.parametrize(
        "failing",
        [
            "set -u; echo $DB_URL",
            "python3 -c 'import os; os.environ[\"DB_URL\"]'",
            "echo DB_URL is not set; false",
        ],
    )
    def test_a_variable_that_is_held_back_is_named(self, either, monkeypatch, failing):
        assert either.run(failing).denials == ()
        monkeypatch.setenv("DB_URL", "MARK")
        assert "`pathguard allow env DB_URL`" in messages(either.run(failing))


def test_sudo_is_explained(either):
    assert "cannot use sudo" in messages(either.run("echo 'sudo: no valid sudoers sources'; false"))


@needs("unshare")
def test_an_account_that_no_file_lists_has_its_name(either):
    program = either.host_program("""
        import grp, pwd
        pwd.getpwuid = lambda uid: pwd.struct_passwd(("ada", "*", uid, 4242, "A: L", "/home/ada", "/bin/sh"))
        grp.getgrgid = lambda gid: grp.struct_group(("staff9", "*", gid, []))
        print(sandbox.run("whoami; id -gn", text=True).stdout)
    """)
    as_stranger = ["unshare", "--map-user=4242", "--map-group=4242"]
    assert subprocess.run([*as_stranger, "whoami"], capture_output=True).returncode == 1
    assert either.unconfined([*as_stranger, *program]).split() == ["ada", "staff9"]


@as_root
@needs("git")
class TestRootInAnothersProject:
    def test_work_goes_on(self, either):
        either.unconfined("git init -q; mkdir d; echo 1 > d/a; chown -R 1234:1234 .; chmod -R go=u-w . ..")
        either.ok(
            "echo 2 >> d/a; chmod +x d/a; touch d/a; mkdir d/e; mv d/a d/e; git add -A; git commit -qm x"
        )
        assert (either.root / "d/e/a").read_text() == "1\n2\n"
        either.stops("echo > .git/hooks/pre-commit")
        either.stops(f"echo > {either.top}/out/s.txt")

    def test_a_secret_in_a_closed_folder_stays_masked(self, either):
        either.unconfined("mkdir -p d/e; echo MARK > d/e/.env; chown -R 1234:1234 .; chmod 700 d")
        either.ok("true")
        either.stops("chmod 755 d; grep MARK d/e/.env")

    def test_a_closed_folder_is_explained(self, either):
        either.unconfined("chown 1234:1234 .; chmod 700 .")
        with pytest.raises(SandboxError, match=r"closed to all but its owner.*user 1234"):
            either.run("true")


class TestCommandsTmp:
    def test_the_tools_open_it_by_the_path_that_the_command_used(self, either):
        path = either.ok("echo MARK > $TMPDIR/log; echo $TMPDIR/log").strip()
        assert (
            "MARK" in Tools(either.guard, sandbox=either.sandbox).call("read_text_file", {"path": path}).text
        )
        assert Tools(either.guard).call("read_text_file", {"path": path}).is_error

    @pytest.fixture
    def tools(self, either):
        sandbox = either.sandbox
        return Tools(either.guard, sandbox=sandbox)

    def test_the_tools_open_what_a_command_left(self, either, tools):
        either.ok(r"printf '\x89PNG\r\n\x1a\n' > /tmp/shot.png; echo text > /tmp/log")
        assert tools.call("read_text_file", {"path": "/tmp/log"}).text == "text\n"
        assert not tools.call("read_media_file", {"path": "/tmp/shot.png"}).is_error
        assert "/tmp/log:" in tools.call("read_multiple_files", {"paths": ["/tmp/log"]}).text
        assert "pathguard/projects" not in tools.call("read_multiple_files", {"paths": ["/tmp/log"]}).text
        assert tools.call("write_file", {"path": "/tmp/log", "content": "x"}).is_error

    @pytest.mark.parametrize("path", ["/tmp/link", "/tmp/folder/s.txt", "/tmp/up/project", "/tmp/../project"])
    def test_links_there_lead_nowhere(self, either, tools, path):
        either.ok(f"cd /tmp; ln -s {either.top}/out/s.txt link; ln -s {either.top}/out folder; ln -s .. up")
        assert tools.call("read_text_file", {"path": path}).is_error

    def test_the_hook_leads_an_agents_own_reader_there(self, either):
        either.ok(f"echo text > /tmp/shot.png; ln -s {either.top}/out/s.txt /tmp/link")

        def answer(path):
            payload = {"tool_name": "Read", "tool_input": {"file_path": path}, "cwd": str(either.root)}
            done = either.cli("hook", "claude", input=json.dumps(payload), stdin=None)
            return json.loads(done.stdout)["hookSpecificOutput"]

        with open(answer("/tmp/shot.png")["updatedInput"]["file_path"]) as file:
            assert file.read() == "text\n"
        assert answer("/tmp/link")["permissionDecision"] == "deny"
