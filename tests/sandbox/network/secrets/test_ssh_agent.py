"""Commands may list the keys in the user's ssh agent and sign with them, and do nothing else there."""

import subprocess

import pytest

from support import needs

pytestmark = needs("ssh-agent", "ssh-add")


@pytest.fixture
def agent(either, home, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(socket := either.top / "agent"))
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as process:
        try:
            either.until(lambda: subprocess.run(["ssh-add", "-l"], capture_output=True).returncode == 1)
            (home / ".ssh").mkdir()
            (home / ".ssh/known_hosts").write_text("# the user's\n")
            either.unconfined(
                "ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519 && ssh-add -q ~/.ssh/id_ed25519"
            )
            yield socket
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
@pytest.mark.parametrize("command", ["ssh-add -D", "ssh-add other", "ssh-add -d listed.pub"])
def test_the_agent_cannot_be_changed(either, agent, grant, command):
    before = either.unconfined("ssh-keygen -q -t ed25519 -N '' -f other; ssh-add -L | tee listed.pub")
    either.open(**grant)
    result = either.run(f"{command} || SSH_AUTH_SOCK={agent} {command}")
    assert result.returncode and "may only list its keys and sign" in result.denials[0].message
    assert either.unconfined("ssh-add -L") == before
    assert either.unconfined(f"{command}; ssh-add -L; true") != before


def test_without_an_agent_the_cure_is_named(either, monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    done = either.cli("run", "--ssh-agent", "--", "true")
    assert done.returncode == 125 and "Start ssh-agent" in done.stderr
