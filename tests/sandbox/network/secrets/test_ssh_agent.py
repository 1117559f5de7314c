"""Commands may list the keys in the user's ssh agent and sign with them, and do nothing else there."""

import socket
import subprocess
import threading

import pytest

from support import needs

pytestmark = needs("ssh-agent", "ssh-add")


@pytest.fixture
def agent(either, home, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(path := either.top / "agent"))
    with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL) as process:
        try:
            either.until(lambda: subprocess.run(["ssh-add", "-l"], capture_output=True).returncode == 1)
            (home / ".ssh").mkdir()
            (home / ".ssh/known_hosts").write_text("# the user's\n")
            either.unconfined(
                "ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519 && ssh-add -q ~/.ssh/id_ed25519"
            )
            yield path
        finally:
            process.terminate()


def test_keys_are_listed_and_sign_with_no_key_file(either, agent):
    script = "ssh-add -L >key.pub && ssh-add -T key.pub && ls ~/.ssh && cat ~/.ssh/known_hosts"
    done = either.cli("run", "--ssh-agent", "--allow-host", "good.test:22", "--", "sh", "-c", script)
    assert (done.stdout, done.stderr) == ("known_hosts\n# the user's\n", "")
    assert "--ssh-agent" in either.cli("run", "--", "ssh-add", "-L").stderr


@pytest.mark.parametrize(
    "grant", [{"ssh_agent": True}, {"sockets": "$SSH_AUTH_SOCK"}], ids=["switch", "socket"]
)
@pytest.mark.parametrize(
    "command",
    [
        "ssh-add -D",
        "ssh-add other",
        "ssh-add -d listed.pub",
        "env SSH_ASKPASS=./password SSH_ASKPASS_REQUIRE=force ssh-add -x",
    ],
    ids=["remove all", "add", "remove", "lock"],
)
def test_the_agent_cannot_be_changed(either, agent, grant, command):
    before = either.unconfined("ssh-keygen -q -t ed25519 -N '' -f other; ssh-add -L | tee listed.pub")
    either.unconfined("printf '#!/bin/sh\\necho word' >password; chmod +x password")
    either.open(**grant)
    result = either.run(f"{command} || SSH_AUTH_SOCK={agent} {command}")
    assert result.returncode and "may only list its keys and sign" in result.denials[0].message
    assert either.unconfined("ssh-add -L") == before
    assert either.unconfined(f"{command}; ssh-add -L; true") != before


def test_only_listing_and_signing_reach_the_agent(either, monkeypatch):
    """Of every kind of request there can be, such as the one that loads a library."""
    heard = []

    def listen(listener):
        for _ in range(2):
            with listener.accept()[0] as line:
                while message := line.recv(5, socket.MSG_WAITALL):
                    heard.append(message[4])
                    line.sendall(b"\0\0\0\1\6")

    code = """
        import os, socket
        (line := socket.socket(socket.AF_UNIX)).connect(os.environ["SSH_AUTH_SOCK"])
        for kind in range(256):
            line.sendall(bytes([0, 0, 0, 1, kind])), line.recv(5, socket.MSG_WAITALL)
    """
    monkeypatch.setenv("SSH_AUTH_SOCK", path := str(either.top / "agent"))
    with socket.create_server(path, family=socket.AF_UNIX) as listener:
        listener.settimeout(60)
        (thread := threading.Thread(target=listen, args=[listener])).start()
        either.open(ssh_agent=True)
        assert either.run(either.python(code)).returncode == 0
        either.unconfined(either.python(code))
        thread.join()
    assert heard == [11, 13, *range(256)]


def test_without_an_agent_the_cure_is_named(either, monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    done = either.cli("run", "--ssh-agent", "--", "true")
    assert done.returncode == 125 and "Start ssh-agent" in done.stderr
