"""Host ports, published ports and the shared loopback."""

import os
import socket
import subprocess
import threading

import pytest

from pathguard import SandboxError
from support import needs

pytestmark = needs("curl")
SERVER = """
    import socket, sys
    server = socket.create_server((sys.argv[1], int(sys.argv[2])), family=10 if ":" in sys.argv[1] else 2)
    open("listening", "w").close()
    while True:
        with server.accept()[0] as line:
            line.recv(1000)
            line.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nMARK")
"""


def start_server(namespaced, port, address="127.0.0.1", **options):
    process = namespaced.sandbox.start(namespaced.python(SERVER, address, port), **options)
    namespaced.until(lambda: (namespaced.root / "listening").exists() or process.poll() is not None)
    assert process.poll() is None, process.wait()
    return process


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.mark.parametrize("by_rule", [False, True])
def test_a_host_port_and_no_other(namespaced, web, by_rule):
    server, other = web("127.0.0.1"), web("127.0.0.1")
    namespaced.open(**{"hosts": f"localhost:{server.port}"} if by_rule else {"host_ports": server.port})
    assert namespaced.ok(f"curl -fsS http://localhost:{server.port}/") == "MARK"
    assert namespaced.run(f"curl -fs --noproxy '' http://{other.authority}/").denials
    namespaced.stops(f"curl -fs http://{other.authority}/")


def test_a_host_port_with_no_server(namespaced):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        namespaced.open(host_ports=(port := dead.getsockname()[1]))
        assert namespaced.run(f"curl -s http://127.0.0.1:{port}/").returncode in (
            52,
            55,
            56,
        )  # closed or reset


def test_a_commands_last_words_arrive(namespaced, serve):
    server = serve(lambda line, server: server.requests.append(line.recv(9)), "127.0.0.1")
    namespaced.open(host_ports=server.port)
    code = f"""
        import os, socket
        for _ in range(100):
            with socket.create_connection(("127.0.0.1", {server.port})) as line:
                line.send(b"x")
        os._exit(0)
    """
    namespaced.ok(namespaced.python(code))
    namespaced.until(lambda: server.requests == [b"x"] * 100)


def test_publish_is_on_the_loopback_for_one_run(namespaced, port):
    process = start_server(namespaced, port, "0.0.0.0", publish=port)
    assert namespaced.unconfined(f"curl -fsS http://127.0.0.1:{port}/") == "MARK"
    with socket.socket() as elsewhere:
        elsewhere.bind(("127.0.0.2", port))  # this fails if the port is open on every address
    process.stop()
    with socket.create_server(("127.0.0.1", port)) as again:
        assert again.getsockname()[1] == port


def test_a_taken_port_runs_nothing(namespaced, echo, port):
    with pytest.raises(SandboxError, match=r"Cannot publish port .* in use"):
        namespaced.run("touch ran", publish=[port, echo("127.0.0.1").port])
    assert not (namespaced.root / "ran").exists()
    namespaced.ok("true", publish=port)


def test_ports_that_cannot_be_offered(namespaced, port):
    namespaced.open(host_ports=port)
    with pytest.raises(SandboxError, match="both published and a host port"):
        namespaced.run("true", publish=port)
    namespaced.open(host_ports=range(2000, 2101))
    with pytest.raises(SandboxError, match="At most 100"):
        namespaced.run("true")


def test_the_loopback_is_shared_only_within_a_project_and_policy(namespaced):
    start_server(namespaced, 8000)
    fetch = "curl -fsS http://localhost:8000/"
    assert namespaced.ok(fetch) == "MARK"
    program = namespaced.host_program(f"print(sandbox.run({fetch!r}, text=True).stdout); sandbox.close()")
    assert subprocess.run(program, capture_output=True, text=True).stdout == "MARK\n"
    for other in ({"hosts": "good.test"}, {"deny": "x"}, {"root": namespaced.top / "out"}):
        namespaced.open(**other)
        assert namespaced.run(fetch).returncode == 7


def test_another_commands_connections_outlive_their_carrier(namespaced, serve):
    """Each is stalled in a download when the carrier ends. Of 24, the kernel gives the carrier some."""
    block = bytes(range(251)) * 4000
    server = serve(lambda line, _: [line.sendall(block) for _ in range(12)], "127.0.0.1")
    namespaced.open(host_ports=server.port)
    carrier = namespaced.paused()
    code = f"""
        import os, socket, time
        lines = [socket.create_connection(("127.0.0.1", {server.port})).makefile("rb") for _ in range(24)]
        for line in lines:
            line.peek(1)
        open("connected", "w").close()
        while not os.path.exists("alone"):
            time.sleep(0.005)
        print(sum(line.read() == bytes(range(251)) * 48000 for line in lines))
    """
    client = namespaced.sandbox.start(namespaced.python(code), text=True)
    namespaced.until((namespaced.root / "connected").exists)
    namespaced.resume(carrier)
    (namespaced.root / "alone").touch()
    assert client.wait(60).stdout == "24\n"


def test_no_descriptor_or_thread_is_left(namespaced, web, port):
    def held():
        return len(os.listdir("/proc/self/fd")), threading.active_count()

    server, local = web(), web("127.0.0.1")
    before = held()
    sandbox = namespaced.open(hosts=server.rules, host_ports=local.port)
    for _ in range(3):
        command = f"curl -fs http://{server.authority}/ http://{local.authority}/ https://bad.test/"
        assert namespaced.run(command, publish=port).stdout == "MARK" * 2
    sandbox.close()
    namespaced.guard.close()
    namespaced.until(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
