"""The proxy on the wire, served as for a command, but with this process as the client."""

import os
import socket
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPResponse
from types import SimpleNamespace

import pytest

from pathguard.sandbox.network import connections, peer, tls
from pathguard.sandbox.network.gateway import Gateway
from pathguard.sandbox.protocol import MAX_REPORTED_HOSTS, Started
from pathguard.sandbox.secrets.wallet import Wallet
from support.hellos import in_records, made_hello, real_hello


class Proxy:
    def __init__(self, stack, hosts):
        self.denials, self._stack = [], stack
        layers = SimpleNamespace(hosts=hosts, listed={"host_ports": [], "publish": []}.get, grants_file=None)
        self.gateway = Gateway(layers, (), self.denials.append, [], "", Wallet(), MAX_REPORTED_HOSTS)
        self.gateway.prepare()
        listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self._address = listener.getsockname()
        self.gateway.open(
            Started(0, 0, [], []), [listener.detach(), socket.socket(type=socket.SOCK_DGRAM).detach()]
        )
        stack.callback(self.gateway.close)

    def send(self, data):
        line = self._stack.enter_context(socket.create_connection(self._address, 60))
        line.sendall(data)
        return line

    def ask(self, data):
        with self.send(data) as line:
            return answer(line)

    def tunnel(self, authority, early=b""):
        line = self.send(request("CONNECT", authority) + early)
        assert head(line).startswith(b"HTTP/1.1 200 ")
        return line


@pytest.fixture
def proxy(serve):
    with ExitStack() as stack:
        yield lambda hosts: Proxy(stack, hosts)


def request(method, target, *headers, host="good.test"):
    return "\r\n".join([f"{method} {target} HTTP/1.1", f"Host: {host}", *headers, "", ""]).encode()


def get(server, name="good.test"):
    return request("GET", f"http://{name}:{server.port}/")


def head(line):
    data = b""
    while not data.endswith(b"\r\n\r\n") and (byte := line.recv(1)):
        data += byte
    return data


def rest(line):
    return b"".join(iter(lambda: line.recv(65536), b""))


def answer(line):
    with HTTPResponse(line) as response:
        response.begin()
        return response.status, response.read().decode()


def scripted(*replies):
    """Gives each request a reply, and then closes."""

    def handle(line, server):
        for reply in replies:
            server.requests.append(head(line))
            line.sendall(reply)

    return handle


OK = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nMARK"


def test_each_request_on_a_connection_is_judged(proxy, web, names):
    server = web()
    door = proxy(server.rules)
    line = door.send(b"")
    for name, status in (("good.test", 200), ("GOOD.test.", 200), ("bad.test", 403)):
        line.sendall(get(server, name))
        assert answer(line)[0] == status
    assert (len(server.lines), len(server.requests), names) == (1, 2, ["good.test"])
    assert [denial.path for denial in door.denials] == [f"bad.test:{server.port}"]


def test_another_port_of_an_allowed_host(proxy, web):
    other = web()
    door = proxy(web().rules)
    for data in (get(other), request("CONNECT", other.rules[0])):
        status, text = door.ask(data)
        assert status == 403
        assert f"--allow-host good.test:{other.port}" in text
    assert (other.lines, len(door.denials)) == ([], 1)


def test_a_name_whose_answer_changes(proxy, web, monkeypatch):
    server, look_up = web(), socket.getaddrinfo
    door = proxy(server.rules)
    assert door.ask(get(server)) == (200, "MARK")
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *rest, **_: look_up(os.fsdecode(host).replace("good.test", "127.0.0.3"), *rest),
    )
    status, text = door.ask(get(server))
    assert (status, "leads to 127.0.0.3" in text) == (403, True)


def test_reports_are_few_and_one_for_each_host(proxy):
    door = proxy([])
    statuses = {door.ask(request("CONNECT", f"{n}.test:{port}"))[0] for n in range(25) for port in (80, 443)}
    assert statuses == {403}
    assert [denial.path for denial in door.denials] == [f"{n}.test:80" for n in range(20)]


def test_the_url_chooses_the_site(proxy, web):
    server = web()
    data = request(
        "GET", f"http://{server.rules[0]}?q", "Proxy-Authorization: x", "X-Kept: 1", host="bad.test"
    )
    assert proxy(server.rules).ask(data) == (200, "MARK")
    assert server.requests == [("GET /?q HTTP/1.1", {"Host": server.rules[0], "X-Kept": "1"})]


def test_an_upload_that_waits_for_leave(proxy, serve):
    def handle(line, _):
        head(line)
        line.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + line.recv(500_000, socket.MSG_WAITALL))

    server = serve(handle)
    data = request("PUT", f"http://{server.authority}/", "Content-Length: 500000", "Expect: 100-continue")
    line = proxy(server.rules).send(data)
    assert head(line).startswith(b"HTTP/1.1 100")
    line.sendall(b"12345" * 100_000)
    assert answer(line) == (200, "12345" * 100_000)


def test_a_websocket(proxy, serve):
    def handle(line, _):
        head(line)
        line.sendall(b"HTTP/1.1 101 Yes\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\nhi ")
        line.sendall(line.recv(5))

    server = serve(handle)
    data = request("GET", f"http://{server.authority}/", "Upgrade: websocket", "Connection: Upgrade")
    line = proxy(server.rules).send(data)
    assert head(line).startswith(b"HTTP/1.1 101")
    line.sendall(b"there")
    assert rest(line) == b"hi there"


@pytest.mark.parametrize("is_early", [False, True])
@pytest.mark.parametrize("size", [1, 50, 16000])
@pytest.mark.parametrize("name", ["good.test", None, "bad.test"])
def test_the_server_name_in_a_tunnel(proxy, echo, name, size, is_early):
    server, hello = echo(), in_records(real_hello(name), size)
    door, cut = proxy(server.rules), 7 * is_early
    line = door.tunnel(server.rules[0], hello[:cut])
    line.sendall(hello[cut:])
    line.shutdown(socket.SHUT_WR)
    assert rest(line) == (tls.ACCESS_DENIED if name == "bad.test" else hello)
    assert [denial.path for denial in door.denials] == [f"bad.test:{server.port}"] * (name == "bad.test")


@pytest.mark.parametrize(
    "hello",
    [made_hello([b"good.test"], [b"bad.test"]), made_hello([b"good.test\0"]), b"\x17\3\3\0\1x"],
    ids=["second name", "bad name", "no handshake"],
)
def test_a_doubtful_hello(proxy, echo, hello):
    server = echo()
    door = proxy(server.rules)
    assert rest(door.tunnel(server.rules[0], hello)) == tls.ACCESS_DENIED
    assert len(door.denials) == 1


def test_plain_http_in_a_tunnel(proxy, web):
    server = web()
    line = proxy(server.rules).tunnel(server.rules[0])
    for host, status in (("good.test", 200), ("bad.test", 403)):
        line.sendall(request("GET", "/", host=host))
        assert answer(line)[0] == status
    assert len(server.requests) == 1


@pytest.mark.parametrize("said", [b"", b"SSH-2.0-x\r\n"])
def test_a_server_that_speaks_first_and_last(proxy, serve, said):
    server = serve(lambda line, _: (line.sendall(b"hi"), line.sendall(rest(line) + b"bye")))
    line = proxy(server.rules).tunnel(server.authority)
    assert line.recv(2) == b"hi"
    line.sendall(said)
    line.shutdown(socket.SHUT_WR)
    assert rest(line) == said + b"bye"


BAD_REQUESTS = {
    "noise": (b"\0\xff\r\n\r\n", 400),
    "tls": (made_hello([b"a"]), 400),
    "no url": (request("GET", "/"), 400),
    "other scheme": (request("GET", "ftp://good.test/"), 400),
    "no port": (request("CONNECT", "good.test"), 400),
    "bad port": (request("CONNECT", "good.test:99999"), 400),
    "bad name": (request("GET", "http://good..test/"), 400),
    "connect body": (request("CONNECT", "good.test:1", "Content-Length: 1") + b"x", 400),
    "two lengths": (request("PUT", "http://a.test/", "Content-Length: 1", "Transfer-Encoding: chunked"), 400),
    "oversized": (request("GET", "http://good.test/", "X: " + "x" * 200_000), 431),
}


@pytest.mark.parametrize("kind", BAD_REQUESTS)
def test_a_bad_request_harms_no_other(proxy, web, kind):
    server, (data, expected) = web(), BAD_REQUESTS[kind]
    door = proxy(server.rules)
    other = door.send(get(server)[:9])
    status, text = door.ask(data)
    assert (status, text[:11]) == (expected, "pathguard: ")
    other.sendall(get(server)[9:])
    assert answer(other) == (200, "MARK")


def test_a_client_that_stalls(proxy, echo, monkeypatch):
    server = echo()
    door = proxy(server.rules)
    in_hello = door.tunnel(server.authority)
    monkeypatch.setattr(peer, "HEAD_SECONDS", 0)
    in_hello.sendall(b"\x16\3")
    assert rest(in_hello) == rest(door.send(b"")) == b""


def test_a_request_that_stalls(proxy, web, monkeypatch):
    server = web()
    monkeypatch.setattr(peer, "HEAD_SECONDS", 0.3)
    assert proxy(server.rules).ask(get(server)[:9])[0] == 408


def test_a_server_that_stalls(proxy, serve, monkeypatch):
    server = serve(lambda line, _: rest(line))
    monkeypatch.setattr(peer, "IDLE_SECONDS", 0.05)
    assert proxy(server.rules).ask(get(server))[0] == 504


@pytest.mark.parametrize(("reply", "cause"), [(b"", "closed the connection"), (b"?\r\n\r\n", "status line")])
def test_a_server_that_gives_no_answer(proxy, serve, reply, cause):
    server = serve(scripted(reply))
    door = proxy(server.rules)
    status, text = door.ask(get(server))
    assert (status, cause in text, door.denials) == (502, True, [])


def test_a_cut_body_does_not_look_whole(proxy, serve):
    server = serve(scripted(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n"))
    assert rest(proxy(server.rules).send(get(server))).endswith(b"1\r\nx\r\n")


def test_a_dropped_idle_connection_is_left_for_the_client_to_retry(proxy, serve):
    server = serve(scripted(OK, b""))
    line = proxy(server.rules).send(get(server))
    assert answer(line) == (200, "MARK")
    line.sendall(get(server))
    assert rest(line) == b""


@pytest.fixture
def chained(proxy, monkeypatch):
    """Only the upstream knows far.invalid."""

    def start(authority):
        monkeypatch.setenv("ALL_PROXY", f"http://ada:p%40ss@{authority}")
        return proxy(["far.invalid"])

    return start


FAR = [request("GET", "http://far.invalid/"), request("CONNECT", "far.invalid:443")]


def test_an_upstream_gets_allowed_requests_with_its_credentials(chained, serve):
    upstream = serve(scripted(OK))
    door = chained(upstream.authority)
    assert door.ask(FAR[0]) == (200, "MARK")
    assert rest(door.tunnel("far.invalid:443")) == b"MARK"
    assert door.ask(request("GET", "http://bad.test/"))[0] == 403
    assert [data.split()[1] for data in upstream.requests] == [b"http://far.invalid/", b"far.invalid:443"]
    assert all(b"Proxy-Authorization: Basic " + b64encode(b"ada:p@ss") in data for data in upstream.requests)


def test_an_upstream_is_not_asked_to_echo_its_credentials(chained, serve):
    assert chained(serve(scripted(OK)).authority).ask(request("TRACE", "http://far.invalid/"))[0] == 405


@pytest.mark.parametrize("data", FAR, ids=["get", "connect"])
@pytest.mark.parametrize("reply", [b"", b"HTTP/1.1 407 No\r\n\r\n"])
def test_an_upstream_that_fails(chained, serve, data, reply):
    status, text = chained(serve(scripted(reply)).authority).ask(data)
    assert (status, "the upstream proxy" in text) == (502, True)


def test_a_dead_server_and_a_dead_upstream(proxy, chained):
    with socket.socket() as dead:
        dead.bind(("127.0.0.2", 0))
        authority = "{}:{}".format(*dead.getsockname())
        status, text = proxy([authority]).ask(request("CONNECT", authority))
        assert (status, "Connection refused" in text) == (502, True)
        status, text = chained(authority).ask(FAR[0])
        assert (status, "upstream proxy gave no answer: Connection refused" in text) == (502, True)


def test_connections_past_the_limit_wait_their_turn(proxy, web, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 8)
    server = web()
    door = proxy(server.rules)
    lines = [door.send(get(server)) for _ in range(40)]

    def finish(line):
        with line:
            return answer(line)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(finish, lines)) == [(200, "MARK")] * 40


def test_closing_leaves_no_descriptor_or_thread(echo):
    before = set(os.listdir("/proc/self/fd")), set(threading.enumerate())
    server = echo()
    with ExitStack() as clients:
        with ExitStack() as stack:
            door = Proxy(stack, server.rules)
            door._stack = clients
            lines = [door.tunnel(server.authority, early) for early in (b"", b"x", b"\x16")]
            lines.append(door.send(b"GET"))
        assert [rest(line) for line in lines[:3]] == [b"", b"x", b""]
    server.close()
    assert set(os.listdir("/proc/self/fd")) <= before[0]
    assert set(threading.enumerate()) <= before[1]
