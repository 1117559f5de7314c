"""A project's commands reach each other's sockets, and none of the host's."""

import os
import socket
import subprocess

import pytest

from support import needs

# Each serves one line on port 0, fetches it, and then tries the host's port.
PROGRAMS = {
    "a.py": """
import socket, sys, threading
server = socket.create_server(("", 0))
threading.Thread(target=lambda: server.accept()[0].send(b"own")).start()
print(socket.create_connection(("localhost", server.getsockname()[1])).recv(9).decode())
print("closed" if socket.socket().connect_ex(("127.0.0.1", int(sys.argv[1]))) else "reached")
""",
    "a.js": """
const net = require("net"); require("os").networkInterfaces();
const server = net.createServer(line => line.end("own")).listen(0, () =>
  net.connect(server.address().port, "localhost").on("data", data => {
    console.log(`${data}`); server.close();
    const host = net.connect(+process.argv[2], "127.0.0.1", () => { console.log("reached"); host.destroy() });
    host.on("error", () => console.log("closed"));
  }));
""",
    "a.go": """
package main
import ("fmt"; "io"; "net"; "os")
func main() {
    server, err := net.Listen("tcp", ":0")
    if err != nil { panic(err) }
    go func() { line, _ := server.Accept(); line.Write([]byte("own")); line.Close() }()
    line, err := net.Dial("tcp", fmt.Sprint("localhost:", server.Addr().(*net.TCPAddr).Port))
    if err != nil { panic(err) }
    data, _ := io.ReadAll(line)
    fmt.Println(string(data))
    if _, err = net.Dial("tcp", "127.0.0.1:" + os.Args[1]); err == nil { fmt.Println("reached"); return }
    fmt.Println("closed")
}
""",
    "A.java": """
import java.net.*;
public class A { public static void main(String[] words) throws Exception {
    java.io.File.createTempFile("abc", "").delete();
    var server = new ServerSocket(0);
    var client = new Socket("localhost", server.getLocalPort());
    try (var line = server.accept()) { line.getOutputStream().write("own".getBytes()); }
    System.out.println(new String(client.getInputStream().readAllBytes()));
    try { new Socket("127.0.0.1", Integer.parseInt(words[0])); System.out.println("reached"); }
    catch (ConnectException refused) { System.out.println("closed"); }
}}
""",
}
RUNNERS = {"a.py": "python3", "a.js": "node", "a.go": "go run", "A.java": "java"}
ADDRESSES = {
    "IPv4": "socket.AF_INET, ('127.0.0.1', PORT)",
    "IPv6": "socket.AF_INET6, ('::1', PORT)",
    "in the project": "socket.AF_UNIX, 'socket'",
    "temporary": "socket.AF_UNIX, os.environ.get('TMPDIR', '..') + '/socket'",
    "abstract": "socket.AF_UNIX, f'\\0pathguard-test-{PORT}'",
}


@pytest.fixture
def hosts():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def python(bench, code, **values):
    start = "import errno, os, socket, threading, time\n" + "".join(f"{k} = {v}\n" for k, v in values.items())
    return [*bench.python(code)[:-1], start + bench.python(code)[-1]]


@pytest.mark.parametrize("name", [pytest.param(n, marks=needs(run.split()[0])) for n, run in RUNNERS.items()])
def test_a_server_and_its_client(either, hosts, name):
    (either.root / name).write_text(PROGRAMS[name])
    command = f"{RUNNERS[name]} {name} {hosts}"
    assert either.unconfined(command) == "own\nreached\n"
    assert either.run(command).stdout == "own\nclosed\n"


@pytest.mark.parametrize("kind", ADDRESSES)
def test_only_the_projects_commands_reach_its_listener(either, free_port, monkeypatch, kind):
    if kind == "IPv6" and not os.path.exists("/proc/net/if_inet6"):
        pytest.skip("this machine has no IPv6")
    if kind == "temporary":
        monkeypatch.setenv("XDG_STATE_HOME", str(either.top.parent / f"s{free_port}"))  # to fit in 108 bytes
    values = {"PORT": free_port, "family, address": ADDRESSES[kind]}
    serving = "s = socket.socket(family); s.bind(address); s.listen(); open('ready', 'w'); time.sleep(600)"
    client = python(either, "socket.socket(family).connect(address)", **values)
    server = either.sandbox.start(python(either, serving, **values))
    either.until((either.root / "ready").exists)
    either.ok(client)
    if kind not in ("temporary", "in the project"):  # files are shared, whatever the policy
        either.open(deny=["other"])
        assert either.run(client).returncode == 1
    server.stop()
    assert either.run(client).returncode == 1


@pytest.mark.parametrize("address", ["0.0.0.0", "127.1", "::ffff:127.0.0.1", "::", "::1", "127.0.0.2"])
def test_no_spelling_reaches_the_hosts(either, address):
    with socket.create_server(("", 0), family=socket.AF_INET6, dualstack_ipv6=True) as listener:
        either.stops(
            python(either, f"socket.create_connection(({address!r}, {listener.getsockname()[1]}), 9)")
        )


@pytest.mark.parametrize(
    "way",
    [
        "s = socket.socket(); s.sendto(b'x', socket.MSG_FASTOPEN, HOST)",
        "s = socket.socket(); s.sendmsg([b'x'], [], socket.MSG_FASTOPEN, HOST)",
        "s = socket.create_connection(own.getsockname()); disconnect(s); s.connect(HOST)",
        "socket.create_connection(own.getsockname()); s = own.accept()[0]; disconnect(s); s.connect(HOST)",
    ],
)
def test_no_other_call_reaches_it(either, hosts, way):
    start = (
        "import ctypes; own = socket.create_server(('127.0.0.1', 0))\n"
        "def disconnect(s): ctypes.CDLL(None).connect(s.fileno(), bytes(16), 16)\n"
    )
    either.stops(python(either, start + way, HOST=("127.0.0.1", hosts)))


@pytest.mark.parametrize("send", ["sendto(b'x', HOST)", "sendmsg([b'x'], [], 0, HOST)"])
@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_UNIX])
def test_no_datagram_reaches_the_host(either, family, send):
    with socket.socket(family, socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0) if family == socket.AF_INET else "")
        code = f"socket.socket({family:d}, socket.SOCK_DGRAM).{send}"
        either.run(probe := python(either, code, HOST=repr(listener.getsockname())))
        with pytest.raises(BlockingIOError):
            listener.recv(1, socket.MSG_DONTWAIT)
        either.unconfined(probe)
        assert listener.recv(1) == b"x"


@pytest.mark.parametrize(
    "code",
    [
        # Finding a free port, and using it.
        "s = socket.socket(); s.bind(('', 0)); at = s.getsockname(); s.close(); socket.socket().bind(at)",
        # A listener that is closed is gone at once, and a connection's end is seen.
        "s = server(); at = s.getsockname(); s.close(); assert socket.socket().connect_ex(at)",
        "s = server(); socket.create_connection(s.getsockname()).close(); assert not s.accept()[0].recv(1)",
        # Workers that listen on their parent's socket.
        "s = socket.socket(); s.bind(('', 0)); os.fork() or (s.listen(), os._exit(0)); os.wait(); s.listen()",
        # A socket that waits for its use, and many that never get one.
        "s = socket.socket(); time.sleep(.5); s.connect((own := server()).getsockname())",
        "[socket.socket().close() for _ in range(3000)]",
        # A backlog that is full.
        "s = server(backlog=0); threading.Timer(.2, lambda: [s.accept() for _ in range(3)]).start()\n"
        "[socket.create_connection(s.getsockname()) for _ in range(3)]",
        "s = socket.socket(1); s.bind('s'); s.listen(0); assert s.getsockname() == 's'\n"
        "threading.Timer(.2, lambda: [s.accept() for _ in range(3)]).start()\n"
        "[socket.socket(1).connect('s') for _ in range(3)]",
        # One that is on its way to a slow worker.
        "s = socket.socket(); a, b = socket.socketpair(); socket.send_fds(a, [b'x'], [s.fileno()])\n"
        "s.close(); time.sleep(.5); socket.socket(fileno=socket.recv_fds(b, 1, 1)[1][0]).listen()",
        # A stale file says so.
        "socket.socket(1).bind('s'); time.sleep(.3); assert socket.socket(1).connect_ex('s') == 111",
        "s = socket.socket(2, 1 | socket.SOCK_NONBLOCK); assert not os.get_blocking(s.fileno())",
        "assert (1, 'lo') in socket.if_nameindex() and socket.if_nametoindex('lo') == 1",
    ],
)
def test_sockets_behave_as_outside(either, code):
    program = python(either, code, server="lambda **more: socket.create_server(('127.0.0.1', 0), **more)")
    either.unconfined(program)
    (either.root / "s").unlink(missing_ok=True)
    either.ok(program)


class TestOnTheHostsLoopback:
    def test_a_port_that_is_taken_is_named(self, landlocked, hosts):
        done = landlocked.run(python(landlocked, f"socket.create_server(('', {hosts}))"))
        assert "Address already in use" in done.stderr
        assert f"port {hosts}: a program on the host listens there" in done.denials[0].message

    @pytest.mark.parametrize("type", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
    def test_a_server_on_every_address_is_tied_to_the_loopback(self, landlocked, type):
        code = f"""
            import ctypes
            s = socket.socket(type={type:d})
            ctypes.CDLL(None).connect(s.fileno(), bytes(16), 16)
            s.bind(("", 0))
            try:
                s.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"")
            except PermissionError:
                pass
            print(s.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16))
        """
        assert landlocked.unconfined(python(landlocked, code)) == "b''\n"
        assert landlocked.ok(python(landlocked, code)) == "b'lo\\x00'\n"

    @needs("curl")
    def test_the_hosts_programs_cannot_use_a_commands_proxy(self, landlocked, web):
        server = web()
        landlocked.open(hosts=server.rules)
        process = landlocked.sandbox.start(
            f"curl -s {server.authority}; echo $http_proxy >p; mv p proxy; sleep 99"
        )
        landlocked.until((landlocked.root / "proxy").exists)
        proxy = (landlocked.root / "proxy").read_text().strip()
        done = subprocess.run(["curl", "-sx", proxy, server.authority], capture_output=True)
        assert (process.stop().stdout, done.stdout, len(server.requests)) == (b"MARK", b"", 1)
