"""Real programs that ignore the proxy variables reach an allowed name, and are told how to allow the rest.

Only the sandbox knows `good.test`, so outside it each program is given the server's address.
"""

import select
import socket
import struct
import subprocess
from contextlib import ExitStack

import pytest

from support import needs
from support.manual import TOP

TOOLS = TOP / "peers/tools"
SSH = "ssh -F /dev/null -o BatchMode=yes -o UserKnownHostsFile=$HOME/.ssh/known_hosts"


def aimed(command, server, name):
    return command.replace("NAME", name).replace("PORT", str(server.port))


def reaches_by_name(either, server, command):
    """`command` has NAME and PORT for the server. Returns its output."""
    expected = either.unconfined(aimed(command, server, "127.0.0.2"))
    either.open(hosts=server.rules)
    assert either.ok(aimed(command, server, "good.test")) == expected
    return expected


def cures(result):
    assert result.returncode != 0, result
    return "\n".join(denial.message for denial in result.denials)


@pytest.fixture
def daemon(either):
    """Starts a program on the host, and waits until it listens on the Unix socket at `path`."""
    with ExitStack() as stack:

        def start(path, *argv):
            process = stack.enter_context(subprocess.Popen(argv, cwd=path.parent, stdout=subprocess.DEVNULL))
            stack.callback(process.kill)

            def listens():
                with socket.socket(socket.AF_UNIX) as probe:
                    return probe.connect_ex(str(path)) == 0

            either.until(listens)

        yield start


@pytest.fixture
def redis(daemon, serve, tmp_path):
    """A real server. It cannot choose a free port, so connections are relayed to its Unix socket."""
    path = tmp_path / "redis"
    daemon(path, "redis-server", "--port", "0", "--unixsocket", path, "--save", "")

    def relay(line, _):
        with socket.socket(socket.AF_UNIX) as far:
            far.connect(str(path))
            while data := (ready := select.select([line, far], [], [])[0][0]).recv(65536):
                (far if ready is line else line).sendall(data)

    return lambda address="127.0.0.2": serve(relay, address)


@needs("git", "ssh", "ssh-agent")
@pytest.mark.skipif(not (TOOLS / ".venv").is_dir(), reason="needs `make peer-tools`")
@pytest.mark.parametrize("key", ["file", "agent"])
def test_git_over_ssh(either, serve, daemon, pages, home, monkeypatch, key):
    top = either.top
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    either.unconfined("git init -q && git add . && git commit -qm one", cwd=pages)
    either.unconfined("for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done", cwd=top)
    argv = [TOOLS / ".venv/bin/python", TOOLS / "ssh_server.py", top / "host", top / "user.pub"]
    server = serve(lambda line, _: subprocess.run(argv, stdin=line))
    (home / ".ssh").mkdir(mode=0o700)
    (home / ".ssh/known_hosts").write_text(
        f"[good.test]:{server.port},[127.0.0.2]:{server.port} {(top / 'host.pub').read_text()}"
    )
    grants = {}
    if key == "file":
        either.unconfined("cp -p ../user deploy")
    else:
        daemon(agent := top / "agent", "ssh-agent", "-D", "-a", agent)
        monkeypatch.setenv("SSH_AUTH_SOCK", str(agent))
        either.unconfined("ssh-add ../user && cp -p ../user.pub deploy && chmod 600 deploy")
        grants = {"ssh_agent": True}
    command = f'GIT_SSH_COMMAND="{SSH} -i deploy" git ls-remote ssh://git@NAME:PORT{pages}'
    expected = either.unconfined(aimed(command, server, "127.0.0.2"))
    assert "refs/heads/main" in expected
    either.open(hosts=server.rules, **grants)
    result = either.run(aimed(command, server, "good.test"))
    assert (result.returncode, result.stdout) == (0, expected), result


@needs("node")
def test_nodes_fetch(either, web):
    command = "node -e \"fetch('http://NAME:PORT/').then(reply => reply.text()).then(console.log)\""
    assert reaches_by_name(either, web(), command) == "MARK\n"


@needs("java")
def test_javas_url_and_socket(either, web):
    (either.root / "Get.java").write_text("""
        class Get {
            public static void main(String[] to) throws Exception {
                var url = java.net.URI.create("http://" + to[0] + ":" + to[1] + "/").toURL();
                url.openStream().transferTo(System.out);
                var line = new java.net.Socket(url.getHost(), url.getPort());
                line.getOutputStream().write("GET /\\r\\n\\r\\n".getBytes());
                line.getInputStream().transferTo(System.out);
            }
        }
    """)
    command = "java -XX:TieredStopAtLevel=1 Get.java NAME PORT"
    assert reaches_by_name(either, web(), command) == "MARK" * 2


@needs("redis-cli", "redis-server")
def test_redis_cli(either, redis):
    assert reaches_by_name(either, redis(), "redis-cli -h NAME -p PORT echo MARK") == "MARK\n"


@needs("psql")
def test_psql(either, serve):
    def postgres(line, _):
        """Declines encryption, lets anyone in, and answers one query."""

        def send(kind, body):
            line.sendall(kind + struct.pack("!I", len(body) + 4) + body + b"Z\0\0\0\5I")

        while len(line.recv(65536)) == 8:
            line.sendall(b"N")
        send(b"R", bytes(4))
        line.recv(65536)
        send(b"C", b"MARK\0")
        line.recv(65536)

    command = "psql -X -h NAME -p PORT -U ada -c 'select 1'"
    assert reaches_by_name(either, serve(postgres), command) == "MARK\n"


@needs("redis-cli", "redis-server")
def test_redis_cli_is_told_of_host_port(either, redis):
    server = redis("127.0.0.1")
    command = f"redis-cli -p {server.port} ping"
    assert either.unconfined(command) == "PONG\n"
    assert f"--host-port {server.port}" in cures(either.run(command))
    either.open(host_ports=[server.port])
    assert either.ok(command) == "PONG\n"


@needs("/usr/bin/pip3")
def test_pip_is_told_of_host_port(either, web, pages):
    server = web("127.0.0.1")
    (pages / "tiny").mkdir()
    (pages / "tiny/tiny-1-py3-none-any.whl").touch()
    command = (
        "PIP_CONFIG_FILE=/dev/null pip3 --isolated --disable-pip-version-check --retries 0 "
        f"index versions -i http://{server.authority}/ tiny"
    )
    assert "tiny (1)" in either.unconfined(command)
    assert f"--host-port {server.port}" in cures(either.run(command))


@needs("ssh")
def test_ssh_is_told_how_to_allow_a_name(either):
    either.open(hosts="good.test")
    assert "pathguard allow host bad.test:22" in cures(either.run(f"{SSH} git@bad.test true"))
