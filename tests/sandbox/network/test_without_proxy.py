"""The wall's promises, for connections that go around the proxy's variables."""

import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import termios

import pytest

from support import needs
from support.hellos import real_hello

ECHO = """
    import socket, sys
    line = socket.create_connection((sys.argv[1], int(sys.argv[2])), 20)
    line.sendall(bytes.fromhex(sys.argv[3]) if sys.argv[3:] else b"hello")
    print(line.recv(5))
"""


def messages(done):
    return " ".join(denial.message for denial in done.denials)


@pytest.mark.parametrize("host", ["good.test", "GOOD.test.", "a.b.wild.test", "127.0.0.2"])
def test_an_allowed_host_is_reached(either, echo, host):
    server = echo()
    either.open(hosts=[*server.rules, f"*.wild.test:{server.port}"])
    assert either.ok(either.python(ECHO, host, server.port)) == "b'hello'\n"


def test_a_server_that_speaks_first_is_heard(either, serve):
    server = serve(lambda line, _: line.sendall(b"SSH-2") or line.recv(1))
    either.open(hosts=server.rules)
    assert either.ok(either.python(ECHO, "good.test", server.port, "")) == "b'SSH-2'\n"


SLOW_READER = """
    import socket, sys, time
    line, count = socket.create_connection((sys.argv[1], int(sys.argv[2])), 60), 0
    line.sendall(sys.argv[3].encode())
    try:
        while data := line.recv(1 << 15):
            count += len(data)
            time.sleep(0.005)
        print(count, "end")
    except ConnectionResetError:
        print(count, "reset")
"""


@pytest.mark.parametrize("ending", ["end", "reset"])
@pytest.mark.parametrize(("host", "request_"), [("127.0.0.1", "x"), ("127.0.0.2", "x"), ("127.0.0.2", "")])
def test_a_download_ends_as_it_does_outside(either, serve, host, request_, ending):
    def send(line, _):
        line.recv(len(request_))
        line.sendall(bytes(1 << 20))
        either.until(lambda: fcntl.ioctl(line, termios.TIOCOUTQ, bytes(4)) == bytes(4))
        line.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", ending == "reset", 0))

    server = serve(send, host)
    either.open(**{"host_ports": server.port} if host == "127.0.0.1" else {"hosts": server.rules})
    program = either.python(SLOW_READER, host, server.port, request_)
    assert either.ok(program) == either.unconfined(program) == f"{1 << 20} {ending}\n"


@pytest.mark.parametrize("hosts", [[], ["good.test"]])
def test_a_refused_name_is_not_looked_up_and_is_explained(either, names, hosts):
    either.open(hosts=hosts)
    done = either.run("getent hosts secret.bad.test; getent ahosts good.test.bad.test; true")
    assert (done.stdout, names) == ("", [])
    assert [denial.path for denial in done.denials] == ["secret.bad.test", "good.test.bad.test"]
    assert "`pathguard allow host secret.bad.test`" in messages(done)
    either.open(hosts=["*.bad.test"])
    assert either.ok("getent ahostsv4 secret.bad.test").startswith("198.1")
    assert names == ["secret.bad.test"]


def test_an_allowed_name_that_does_not_exist_has_no_address_inside_either(either):
    either.open(hosts=["*"])
    assert either.run("getent ahostsv4 none.example").returncode == 2


def test_another_port_of_an_allowed_name_is_closed_and_named(either, echo):
    server, other = echo(), echo()
    either.open(hosts=[*server.rules, other.authority])
    done = either.run(either.python(ECHO, "good.test", other.port))
    assert (done.returncode, other.lines) == (1, [])
    assert f"`pathguard allow host good.test:{other.port}`" in messages(done)


def test_a_name_that_leads_to_a_private_address_is_refused(either, echo):
    server = echo()
    either.open(hosts=server.rules[:1])
    done = either.run(either.python(ECHO, "good.test", server.port))
    assert (done.returncode, server.lines) == (1, [])
    assert "a local or private address" in messages(done)
    either.open(hosts=server.rules)
    assert either.ok(either.python(ECHO, "good.test", server.port)) == "b'hello'\n"


def test_an_address_that_no_rule_names_is_closed_and_named(either, echo):
    server = echo()
    either.open(hosts=server.rules[:1])
    done = either.stops(either.python(ECHO, "127.0.0.2", server.port))
    assert f"`pathguard allow host {server.authority}`" in messages(done)


@pytest.mark.parametrize(("name", "is_passed"), [("good.test", True), ("bad.test", False)])
def test_the_tls_name_is_judged(either, echo, name, is_passed):
    server, hello = echo(), real_hello(name)
    either.open(hosts=server.rules)
    done = either.run(either.python(ECHO, "good.test", server.port, hello.hex()))
    assert (done.stdout == f"{hello[:5]}\n", "bad.test" in messages(done)) == (is_passed, not is_passed)


@needs("curl")
def test_each_http_request_is_judged(either, web):
    server = web()
    either.open(hosts=server.rules)
    url = f"-s --noproxy '*' http://good.test:{server.port}/"
    done = either.run(f"curl {url} --next -H 'Host: bad.test' {url}")
    assert done.stdout.startswith("MARKpathguard: Refused to connect to bad.test")
    assert len(server.requests) == 1


def test_an_allowed_host_that_is_down_is_said_to_be(either, echo):
    (server := echo()).close()
    either.open(hosts=server.rules)
    done = either.run(either.python(ECHO, "good.test", server.port))
    assert done.returncode == 1
    assert "is allowed, but gave no answer" in messages(done)


def test_the_users_own_proxy_is_not_gone_around(either, serve, monkeypatch):
    asked = []
    upstream = serve(
        lambda line, _: asked.append(line.recv(999)) or line.sendall(b"HTTP/1.1 200 OK\r\n\r\nhello")
    )
    monkeypatch.setenv("https_proxy", f"http://{upstream.authority}")
    either.open(hosts=["only-the-proxy-knows.example:22"])
    assert either.ok(either.python(ECHO, "only-the-proxy-knows.example", 22, "")) == "b'hello'\n"
    assert asked[0].startswith(b"CONNECT only-the-proxy-knows.example:22 ")


def test_a_commands_own_server_on_that_port_is_never_taken_for_the_host(either, echo):
    server = echo()
    either.open(hosts=[server.rules[0]])
    own = f"import socket; own = socket.create_server(('', {server.port})); print('listening')\n"
    done = either.run(either.python(own + "socket.gethostbyname('good.test')"))
    assert (done.returncode, done.stdout) == (1, "listening\n")
    assert "cannot be offered inside: Address already in use" in messages(done)


def test_rubbish_does_not_stop_the_resolver(either, echo):
    server = echo()
    either.open(hosts=server.rules)
    flood = """
    import random, socket
    address, line = open("/etc/resolv.conf").read().split()[1], socket.socket(type=socket.SOCK_DGRAM)
    for size in range(100):
        line.sendto(random.Random(size).randbytes(size * 9), (address, 53))
    """
    assert either.ok(either.python(flood + ECHO, "good.test", server.port)) == "b'hello'\n"


def test_commands_that_share_a_loopback_each_have_their_own_way_out(either, echo):
    server = echo()
    either.open(hosts=server.rules)
    first = either.sandbox.start("getent hosts good.test; sleep 600")
    second = either.paused(f"exec 3<>/dev/tcp/good.test/{server.port}; echo hi >&3; head -1 <&3")
    first.stop()
    assert either.resume(second).stdout == "hi\n"


class TestHostPorts:
    @pytest.mark.parametrize("address", ["127.0.0.1", "::1", "localhost"])
    def test_a_silent_program_gets_the_flag_too(self, either, address):
        done = either.run(f"exec 2>/dev/null; exec 3<>/dev/tcp/{address}/6379")
        assert "`pathguard allow port 6379`, or pass --host-port 6379" in messages(done)

    def test_waiting_for_ones_own_server_is_no_refusal(self, either):
        code = """
            import socket
            assert socket.socket().connect_ex(("127.0.0.1", 3000))
            server = socket.create_server(("127.0.0.1", 3000))
            socket.create_connection(("localhost", 3000))
            exit("1 test failed")
        """
        assert either.run(either.python(code)).denials == ()

    def test_a_test_that_expects_a_closed_port_gets_no_advice(self, either):
        either.ok("exec 2>/dev/null; ! echo > /dev/tcp/127.0.0.1/9")


class TestPublishedByThePolicy:
    SERVER = "python3 -m http.server {} --bind 127.0.0.1"

    @pytest.fixture
    def port(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            return free.getsockname()[1]

    @staticmethod
    def is_open(port):
        with socket.socket() as line:
            return line.connect_ex(("127.0.0.1", port)) == 0

    @needs("curl")
    def test_it_is_open_only_while_a_server_listens(self, either, port):
        either.build("a = served")
        either.open(publish=[port])
        idle = either.paused()
        assert not self.is_open(port)
        server = either.sandbox.start(self.SERVER.format(port))
        either.until(lambda: self.is_open(port))
        assert either.resume(idle).denials == ()  # whichever of the two had it, the server's has it now
        either.until(lambda: self.is_open(port))
        either.ok("sleep .3")
        assert either.unconfined(f"curl -s localhost:{port}/a") == "served"
        assert server.stop().denials == ()
        assert not self.is_open(port)

    def test_a_port_that_the_user_holds_stops_no_command(self, either, echo):
        port = echo("127.0.0.1").port
        either.open(publish=[port])
        either.ok("true")
        payload = {"tool_name": "Bash", "tool_input": {"command": self.SERVER.format(port)}}
        answer = either.cli("hook", "claude", "--publish", str(port), input=json.dumps(payload), stdin=None)
        line = json.loads(answer.stdout)["hookSpecificOutput"]["updatedInput"]["command"]
        options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "start_new_session": True}
        with subprocess.Popen(["bash", "-c", line], cwd=either.root, **options) as command:
            notice = command.stderr.readline()
            os.killpg(command.pid, signal.SIGTERM)
        assert f"Port {port} is not published".encode() in notice
