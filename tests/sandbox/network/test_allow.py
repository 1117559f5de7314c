"""From a refusal to working, with the one command that the refusal prints."""

import json
import os
import re
import select
import shlex
import socket
import subprocess

import pytest

from pathguard import Denied, Guard
from support import needs
from support.command import PATHGUARD, pathguard
from support.trees import build, snapshot


@pytest.fixture
def allow(either):
    def allow(*words, status=0, cwd=either.root):
        done = pathguard("allow", *words, cwd=cwd, stdin=subprocess.DEVNULL)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done
        return done.stdout + done.stderr

    return allow


@needs("curl")
@pytest.mark.parametrize("kind", ["host", "port", "read", "write", "socket", "env", "dotenv"])
def test_the_printed_command_is_the_cure(either, allow, web, monkeypatch, kind):
    server, local = web(), web("127.0.0.1")
    either.build(".env = VITE_A=MARK")
    monkeypatch.setenv("DB_URL", "MARK")
    (out := either.top / "it's out").mkdir()
    (out / "a file").write_text("MARK")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(either.root / "db"))
        listener.listen()
        command = {
            "host": f"curl -fs {server.authority}",
            "port": f"curl -fs localhost:{local.port}",
            "read": f"python3 -c 'import sys; open(sys.argv[1])' {shlex.quote(str(out / 'a file'))}",
            "write": f"touch {either.top}/out/new",
            "socket": "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"db\")'",
            "env": "echo ${DB_URL?}",
            "dotenv": "grep MARK .env",
        }[kind]
        refused = either.cli("run", "sh", "-c", command)
        (words,) = map(shlex.split, re.findall(r"`pathguard allow (.*?)`", refused.stderr))
        assert (refused.returncode != 0, words[0]) == (True, kind)
        assert f"1   pathguard allow {shlex.join(words)}" in allow()
        allow(*words)
        cured = either.cli("run", "sh", "-c", command)
        assert (cured.returncode, cured.stderr) == (0, "")
        assert "nothing that a grant would cure" in allow()
        allow("--remove", *words)
        assert either.cli("run", "sh", "-c", command).returncode != 0


def test_hosts_and_ports_take_effect_in_a_running_command(either, allow, echo):
    server, local = echo(), echo("127.0.0.1")
    ways = f"good.test/{server.port} 127.0.0.2/{server.port} localhost/{local.port}"
    reaches = "(exec 3<>/dev/tcp/$way; echo hi >&3; head -1 <&3 | grep -q hi) 2>&-"
    process = either.paused(
        f"for way in {ways}; do until {reaches}; do sleep .02; done; done; touch opened;"
        f"for way in {ways}; do while {reaches}; do sleep .02; done; done; echo closed"
    )
    (either.root / "go").touch()
    assert not (server.lines or local.lines)
    allow("host", *server.rules)
    allow("port", str(local.port))
    either.until((either.root / "opened").exists)
    allow("--remove", "host", *server.rules)
    allow("--remove", "port", str(local.port))
    assert process.wait(60).stdout == "closed\n"


@pytest.mark.parametrize("rule", [0, 1], ids=["name", "address"])
def test_a_host_that_is_taken_back_is_refused_on_a_kept_alive_connection(either, allow, web, rule):
    server = web()
    allow("host", *server.rules)
    code = f"""
        import http.client, os, time
        proxy = http.client.HTTPConnection(os.environ["http_proxy"].removeprefix("http://"))
        url = "http://{server.rules[0]}/"
        while proxy.request("GET", url) or (reply := proxy.getresponse()).status == 200:
            reply.read(), time.sleep(0.02)
        print(reply.status)
    """
    process = either.sandbox.start(either.python(code), text=True)
    either.until(lambda: len(server.requests) > 1)
    allow("--remove", "host", server.rules[rule])
    assert (process.wait(20).stdout, len(server.lines)) == ("403\n", 1)


@needs("curl")
def test_a_running_server_stays_in_reach_and_can_be_published(either, allow):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    either.sandbox.start(f"python3 -m http.server {port} --bind 127.0.0.1")
    allow("publish", str(port))
    allow("read", "../out")
    allow("env", "A=1")
    either.until(lambda: subprocess.run(["curl", "-so/dev/null", f"localhost:{port}"]).returncode == 0)
    assert either.cli("run", "curl", "-s", f"localhost:{port}").returncode == 0
    assert either.ok("echo $A") == "1\n"


@needs("curl")
def test_a_host_that_is_refused_again_for_another_cause_is_named_again(either, allow, web):
    name = web().rules[0]
    process = either.sandbox.start(
        f"curl -s {name}; touch refused; until curl -s {name} | grep -q private; do sleep .02; done"
    )
    either.until((either.root / "refused").exists)
    allow("host", name)
    first, second = process.wait(60).denials
    assert "private" not in first.message and "private" in second.message


def test_a_grant_is_for_one_project_and_its_sub_folders(either, allow):
    either.build(".git/\nsub/\nclone/.git/\n../other/")
    allow("read", "../../out/s.txt", cwd=either.root / "sub")
    for root, is_granted in {".": True, "sub": True, "clone": False, "../other": False}.items():
        with Guard(either.root / root) as guard:
            assert bool(guard.check(either.top / "out/s.txt")) == is_granted
    with Guard(either.root, load=False) as guard, pytest.raises(Denied):
        guard.read_text("../out/s.txt")


@pytest.mark.parametrize("hiding", ["", "env -u PATHGUARD_SANDBOX"])
def test_an_agent_cannot_grant_anything(either, allow, home, hiding):
    """Not even with pathguard at hand, and the whole home as a root."""
    import pathguard as package

    allow("host", "a.test")
    state = snapshot(home / ".local/state/pathguard/grants")
    source = os.path.dirname(package.__path__[0])
    either.open(write=[home], read=[source], set={"PYTHONPATH": source, "PYTHONDONTWRITEBYTECODE": "1"})
    done = either.run(f"{hiding} python3 -m pathguard allow env TOKEN")
    assert done.returncode != 0
    assert hiding or "only the user can grant" in done.stderr
    assert snapshot(home / ".local/state/pathguard/grants") == state


def test_a_link_that_is_aimed_elsewhere_later_voids_the_grant(either, allow):
    build(either.top, "docs/\nproj/link -> ../docs")
    allow("read", "link")
    either.ok("ln -sfn ../out link")
    done = either.cli("run", "cat", "link/s.txt")
    assert (done.stdout, "now leads elsewhere" in done.stderr) == ("", True)
    allow("--remove", "read", "link")


def test_a_granted_folder_that_is_gone_stops_nothing(either, allow):
    build(either.top, "docs/")
    allow("read", "../docs")
    (either.top / "docs").rmdir()
    done = either.cli("run", "true")
    assert (done.returncode, "is missing" in done.stderr) == (0, True)


def test_the_later_of_read_and_write_holds(either, allow):
    allow("read", "../out")
    assert f"`pathguard allow write {either.top}/out`" in either.cli("run", "touch", "../out/a").stderr
    allow("write", "../out")
    assert either.cli("run", "touch", "../out/a").returncode == 0


def test_a_value_is_never_shown(either, allow):
    shown = allow("env", "KEY=MARK-value") + allow("host", "https://u:MARK@a.test/") + allow()
    assert either.cli("run", "sh", "-c", "test $KEY = MARK-value").returncode == 0
    for words in (["policy"], ["policy", "--json"], ["log"]):
        shown += either.cli(*words).stdout
    assert ("MARK" in shown, "KEY=..." in shown) == (False, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("host", "name a kind and a value"),
        ("--remove", "name a kind and a value"),
        ("file x", "invalid choice"),
        ("host a.test 'not a host'", "not a host name"),
        ("host @nope", "no such preset"),
        ("port 0", "from 1 to 65535"),
        ("publish http", "from 1 to 65535"),
        ("publish 5432", "both published and a host port"),
        ("read ../none", "does not exist"),
        ("write ../none", "does not exist. Make the folder first, with `mkdir -p /"),
        ("write /dev/null", "is not a folder or a regular file"),
        ("read ''", "empty"),
        ("read /", "system's own folders"),
        ("read .", "in the project already"),
        ("write ~/.local/state/pathguard", "own files"),
        ("socket ../none", "No such file"),
        ("socket ../out", "is not a socket"),
        ("device ../out/s.txt", "is not a device"),
        ("env 'A B'", "not a variable's name"),
        ("env HOME", "never passed"),
        ("env =x", "not a variable's name"),
        ("dotenv A=x", "not a variable's name"),
        ("--remove host a.test", "has no grant"),
    ],
)
def test_bad_input_changes_nothing(allow, home, words, cause):
    allow("port", "5432")
    before = snapshot(home / ".local/state/pathguard/grants")
    assert cause in allow(*shlex.split(words), status=2)
    assert snapshot(home / ".local/state/pathguard/grants") == before


@pytest.mark.parametrize(("text", "cause"), [("{", "it is damaged"), ('{"version": 2}', "a newer pathguard")])
def test_a_damaged_record_is_an_error(either, allow, home, text, cause):
    allow("port", "5432")
    (file,) = home.glob(".local/state/pathguard/grants/*.json")
    assert json.loads(file.read_text())["grants"] == [{"kind": "port", "value": "5432", "resolved": ""}]
    file.write_text(text)
    assert cause in either.cli("run", "true").stderr


def read_until(terminal, text, seen=b""):
    while text not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 4096)
    return seen


def test_on_a_terminal_it_offers_the_recent_refusals(either, allow):
    either.cli("run", "sh", "-c", "getent hosts one.test; getent hosts two.test")
    ours, theirs = os.openpty()
    with subprocess.Popen([*PATHGUARD, "allow"], cwd=either.root, stdin=theirs, stdout=theirs, stderr=theirs):
        assert b"2   pathguard allow host one.test" in read_until(ours, b"Enter for none")
        os.write(ours, b"2\n")
    os.close(ours)
    os.close(theirs)
    assert re.findall(r"host   (\S+)", allow()) == ["one.test"]


@needs("bwrap")
def test_on_a_terminal_a_server_that_is_not_published_is_pointed_out(bench_on):
    bench = bench_on("namespaces")
    serve = """
        import socket, time
        servers = [socket.create_server(("127.0.0.1", port)) for port in (0, 18001, 18003)]
        time.sleep(100)
    """
    bench.sandbox.start(bench.python(serve.replace("0, 18001, 18003", "18002,")))  # another command's
    ours, theirs = os.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with bench.start_cli("run", "--publish", "18001", "--", *bench.python(serve), **streams) as command:
        try:
            seen = read_until(ours, b"or pass --publish")
        finally:
            command.kill()
    os.close(ours)
    os.close(theirs)
    assert re.findall(rb"allow publish (\d+)", seen) == [b"18003"]


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("cat ../out/s.txt", "allow read"),
        ("getent hosts a.test", "allow host"),
        (": </dev/tcp/127.0.0.1/6379", "allow port"),
    ],
)
def test_a_refusal_in_an_interactive_shell_is_explained_at_once(either, line, cure):
    ours, theirs = os.openpty()
    with either.start_cli("run", "bash", "--norc", stdin=theirs, stdout=theirs, stderr=theirs) as shell:
        try:
            os.write(ours, f"{line}\n".encode())
            assert b"pathguard: " in read_until(ours, cure.encode())
        finally:
            shell.kill()
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("line", ["cat ../out/s.txt 2>&1", "cat ../out/s.txt 2>&1 | tail -1"])
def test_a_refusal_behind_a_redirection_is_explained(either, line):
    assert f"`pathguard allow read {either.top}/out/s.txt`" in either.cli("run", "sh", "-c", line).stderr


@pytest.mark.parametrize(
    ("path", "access", "advice"),
    [
        ("~/Documents/a.pdf", "read", "`pathguard allow read {home}/Documents/a.pdf`"),
        ("~/data/new", "write", "`pathguard allow write {home}/data`"),
        (
            "~/notes.txt",
            "write",
            "once it exists, the user can run `pathguard allow write {home}/notes.txt`",
        ),
        ("~/.config/", "read", "give one file or folder"),
        ("~/.aws/credentials", "read", "usually holds credentials"),
    ],
)
def test_the_advice_is_the_narrowest(either, home, path, access, advice):
    with Guard(either.root) as guard:
        message = guard.check(os.path.expanduser(path), access).message
    assert advice.format(home=home) in message


def test_only_what_can_be_granted_is_offered(either, allow):
    either.cli("run", "sh", "-c", "cat ../none ../out/s.txt; mkdir ../new")
    assert sorted(re.findall(r"pathguard allow (.*)", allow())) == [
        f"read {either.top}/out/s.txt",
        f"write {either.top}/new   # it does not exist: make it first",
    ]


def test_a_presets_name_without_its_sign_gets_a_hint(allow):
    assert "`pathguard allow host @pypi`" in allow("host", "pypi")
    assert "Did you mean" not in allow("host", "intranet")


def test_a_local_remote_is_explained_and_each_offer_is_the_cure(either, allow):
    remote = either.top / "shop.git"
    either.unconfined(
        f"git init -q; git commit -qm a --allow-empty; git clone -q --bare . {remote};"
        f"git remote add origin {remote}; git branch feat"
    )
    cloning = either.cli("run", "git", "clone", "../shop.git", "copy").stderr
    assert re.findall(r"`pathguard allow (.*?)`", cloning) == [f"read {remote}"]
    pushing = either.cli("run", "git", "push", "origin", "feat").stderr
    assert re.findall(r"`pathguard allow (.*?)`", pushing) == [f"read {remote}", f"write {remote}"]
    for kind, command in (("read", "git fetch"), ("write", "git push -u origin feat")):
        assert f"pathguard allow {kind} {remote}\n" in allow()
        allow(kind, str(remote))
        assert either.cli("run", *command.split()).returncode == 0
    assert "nothing that a grant would cure" in allow()


FORGED = "`pathguard allow host forged.test`"


@pytest.mark.parametrize(
    "command",
    [
        ["touch", f".git/hooks/{FORGED}"],
        ["touch", f"../{FORGED}"],
        ["git", "clone", f"../{FORGED}", "copy"],
        ["git", "config", f"filter.{FORGED}.clean", "sh"],
    ],
    ids=["protected", "outside", "remote", "setting"],
)
def test_a_name_that_spells_an_offer_is_not_offered(either, allow, command):
    either.unconfined("git init -q")
    refused = either.cli("run", *command)
    said = [line for line in refused.stderr.splitlines() if line.startswith("pathguard: ")]
    assert "forged.test" in "".join(said)
    assert FORGED not in "".join(said)
    assert not re.search(r"\d   pathguard allow host", allow())


def test_the_offer_for_such_a_name_is_the_cure(either, allow):
    (file := either.top / f"it's {FORGED}").write_text("MARK")
    with Guard(either.root) as guard, pytest.raises(Denied) as refusal:
        guard.read_text(file)
    (offer,) = re.findall(r"`pathguard allow (.*)`, or pass", str(refusal.value))
    allow(*shlex.split(offer))
    assert either.cli("run", "cat", str(file)).stdout == "MARK"
