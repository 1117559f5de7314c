"""Real programs in the sandbox find the proxy, and are told why it refuses."""

import shutil
import socket

import pytest

from pathguard import Sandbox, SandboxError, Tools
from support import needs
from support.command import pathguard

pytestmark = needs("curl")


def allowed_only_by_rule(either, server, command):
    """`command` has HOST for the server. Returns its output."""
    either.open(hosts=server.rules)
    refused = either.run(command.replace("HOST", f"bad.test:{server.port}"))
    assert refused.returncode != 0
    (denial,) = [denial for denial in refused.denials if denial.reason == "network"]
    assert f"--allow-host bad.test:{server.port}" in denial.message
    assert server.lines == []
    return either.ok(command.replace("HOST", server.rules[0]))


def test_curl(either, web):
    assert allowed_only_by_rule(either, web(), "curl -fsS http://HOST/") == "MARK"


@needs("openssl")
def test_curl_over_https(either, web, certificate):
    (either.root / "ca.txt").write_text(certificate[0])
    server = web(tls=certificate[1])
    assert allowed_only_by_rule(either, server, "curl -fsS --cacert ca.txt https://HOST/") == "MARK"
    fronted = either.run(f"curl -ksS --connect-to ::{server.rules[0]} https://bad.test/")
    assert "access denied" in fronted.stderr
    assert [denial.path for denial in fronted.denials] == [f"bad.test:{server.port}"]


def test_a_redirect_to_a_refused_host(either, web):
    server, other = web(), web("127.0.0.3")
    either.open(hosts=server.rules)
    result = either.run(f"curl -sL http://{server.authority}/to/http://{other.authority}/")
    assert f"--allow-host {other.authority}" in result.stdout
    assert (len(server.requests), other.lines) == (1, [])


@needs("git")
def test_git_clone(either, web, pages):
    script = "git init -q; git add .; git commit -qm one; git update-server-info"
    either.unconfined(script, cwd=pages)
    command = "git clone -q http://HOST/.git $TMPDIR/copy && cat $TMPDIR/copy/index.html"
    assert allowed_only_by_rule(either, web(), command) == "MARK"


@needs("/usr/bin/pip3")
def test_pip_install(either, web, index):
    command = (
        "PIP_CONFIG_FILE=/dev/null pip3 install -q --disable-pip-version-check --retries 0 "
        "--trusted-host HOST -i http://HOST/ -t lib tiny && cat lib/tiny.py"
    )
    assert allowed_only_by_rule(either, web(), command) == "MARK"


@pytest.mark.skipif(not shutil.which("uv"), reason="uv is optional")
@pytest.mark.parametrize("uv", [shutil.which("uv")], ids=["uv"])
def test_uv_install(either, web, index, uv):
    shutil.copy(uv, either.root)
    command = "./uv pip install -q --no-config -p /usr/bin/python3 -i http://HOST/ --target lib tiny"
    assert allowed_only_by_rule(either, web(), f"{command} && cat lib/tiny.py") == "MARK"


@needs("npm")
def test_npm_install(either, web, npm_package):
    server = web()
    npm_package(f"http://{server.rules[0]}")
    command = "npm install -s --no-audit --no-update-notifier --registry http://HOST/ tiny && ls node_modules"
    assert allowed_only_by_rule(either, server, command) == "tiny\n"


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
def test_ignoring_the_proxy_reaches_nothing(either, kind):
    with socket.socket(type=kind) as server:
        server.bind(("127.0.0.2", 0))
        server.setblocking(False)
        if kind == socket.SOCK_STREAM:
            server.listen()
        take = (lambda: server.accept()[0].close()) if kind == socket.SOCK_STREAM else lambda: server.recv(1)
        address = server.getsockname()
        either.open(hosts=["*", f"*:{address[1]}", *["{}:{}".format(*address)] * (kind == socket.SOCK_DGRAM)])
        probe = either.python(
            f"import socket; s = socket.socket(type={kind:d}); s.connect({address}); s.send(b'x')"
        )
        either.run(probe)
        with pytest.raises(BlockingIOError):
            take()
        either.unconfined(probe)
        server.settimeout(60)
        assert take() in (None, b"x")


def test_the_only_interface_is_the_loopback(either):
    assert either.ok(either.python("import socket; print(socket.if_nameindex())")) == "[(1, 'lo')]\n"


def test_the_command_line_names_a_refused_host_once(either, web):
    server = web()
    command = ["curl", "-s", *[f"http://{server.authority}/"] * 3]
    refused = either.cli("run", "--", *command)
    assert refused.stderr.count(f"--allow-host {server.authority}") == 1
    allowed = either.cli("run", "--allow-host", server.authority, "--", *command)
    assert (allowed.stdout, allowed.stderr) == ("MARK" * 3, "")


def test_run_command_names_a_refused_host_once(either):
    sandbox = either.open()
    command = "curl -fs http://bad.test/ https://bad.test/; true"
    result = Tools(either.guard, sandbox=sandbox).call("run_command", {"command": command})
    assert result.text.count("--allow-host bad.test") == 1


def test_a_project_file_adds_hosts_and_ports_only_once_trusted(either, web):
    server, local = web(), web("127.0.0.1")
    policy = f'[network]\nhosts = ["{server.authority}"]\nhost_ports = [{local.port}]\n'
    (either.root / "pathguard.toml").write_text(policy)
    command = f"curl -fs http://{server.authority}/ http://{local.authority}/"
    assert either.run(command).stdout == ""
    assert server.lines == local.lines == []
    assert pathguard("trust", cwd=either.root, input="").returncode == 0
    either.open()
    assert either.ok(command) == "MARK" * 2


def test_the_upstreams_credentials_stay_outside(either, web, monkeypatch):
    upstream = web()
    monkeypatch.setenv("HTTP_PROXY", f"http://ada:hidden@{upstream.authority}")
    either.open(hosts="far.invalid", env="*_PROXY")
    result = either.run("env; curl -sv http://far.invalid/ 2>&1")
    assert "hidden" not in result.stdout
    assert upstream.requests[0][1]["Proxy-Authorization"].split()[1] not in result.stdout
    assert any("your own proxy" in line for line in result.unenforced)


@pytest.mark.parametrize("broker", [True, False])
@pytest.mark.parametrize("key", ["hosts", "host_ports"])
def test_landlock_opens_the_whole_network_only_if_that_is_waived(landlocked, web, key, broker):
    server = web()
    command = f"touch ran; curl -fs http://{server.authority}/"
    policy = {key: "good.test" if key == "hosts" else server.port}
    landlocked.open(**policy, broker=broker)
    if broker:
        assert landlocked.run(command).stdout == ""
    else:
        with pytest.raises(SandboxError, match="--waive hosts"):
            landlocked.run(command)
        assert not (landlocked.root / "ran").exists()
    with Sandbox(landlocked.guard, backend="landlock", waive="hosts") as waived:
        result = waived.run(command)
    assert result.stdout == b"MARK"
    assert "the whole network is open (waived)" in result.unenforced
    landlocked.open(waive="hosts")
    assert landlocked.run(command).stdout == ""
