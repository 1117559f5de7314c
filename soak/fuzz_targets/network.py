"""What a command says to the network wall. No connection leaves this process."""

import io
import os
import re
import socket
import ssl
import sys
import threading
from contextlib import suppress
from types import SimpleNamespace

from fuzz_targets.harness import fields, target
from pathguard import SandboxError
from pathguard.policy import hosts
from pathguard.sandbox.network import dns, ssh_agent, tls
from pathguard.sandbox.network.decision import HostPolicy
from pathguard.sandbox.network.dialer import Dialer, Line
from pathguard.sandbox.network.failure import Failure
from pathguard.sandbox.network.opener import Opener
from pathguard.sandbox.network.proxy import ProxySession
from pathguard.sandbox.network.redirect import RedirectListener
from pathguard.sandbox.network.resolver import Resolver
from pathguard.sandbox.network.route import Route, Way
from pathguard.sandbox.network.tunnel import through_upstream
from pathguard.sandbox.network.upstream import Upstream, Upstreams
from pathguard.sandbox.secrets.wallet import Wallet
from support.hellos import in_records, made_hello, real_hello
from support.queries import query as dns_query

HELLO = made_hello([b"a.test"], [b"b.test", b"c.test"])


@target([HELLO, in_records(HELLO, 7), real_hello("a.test")], [b"\x16\3\1", b"\0\0"])
def tls_hello(_):
    """The name by which OpenSSL would choose a site is among those that are judged."""
    context, heard = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.sni_callback = lambda _, name, __: heard.append(name)
    sys.unraisablehook = lambda _: None  # `ssl` complains there of a name that it cannot decode

    def check(data):
        try:
            names = tls.server_names(data)
        except (tls.HelloError, tls.Incomplete):
            return
        assert tls.server_names(data + b"more") == names
        heard.clear()
        (incoming := ssl.MemoryBIO()).write(data)
        with suppress(ssl.SSLError):
            context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
        assert all(name.encode() in names for name in heard if name), heard

    return check


@target(
    [dns_query([b"a", b"test"]), dns_query([b"x", b"b", b"test"], dns.AAAA)],
    [b"\xc0\x0c", b"\4test", b"\0\0\1\0\1"],
)
def dns_queries(_):
    policy = HostPolicy(hosts.parse_rules(["a.test", "*.b.test"]))

    def check(data):
        if question := dns.parse(data):
            code, address, name = Resolver(1, lambda: policy).answer(question)
            assert name is None or name == "a.test" or name.endswith(".b.test")
            assert name is None or data[12:].lower().startswith(dns_query(name.encode().split(b"."))[12:])
            assert len(dns.reply(question, code, address)) <= len(data) + 16

    return check


class Paired(socket.socket):
    """One end of a pair. The other has said `data`, and no more."""

    def __init__(self, data):
        own, self._other = socket.socketpair()
        super().__init__(fileno=own.detach())
        self._other.sendall(data)
        self._other.shutdown(socket.SHUT_WR)

    def getpeername(self):
        return "127.0.0.2", 80

    getsockname = getpeername

    def heard(self):
        """All that was sent to the other end."""
        self.close()
        data = b""
        with self._other, suppress(ConnectionResetError):
            while more := self._other.recv(1 << 16):
                data += more
        return data


OK = "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n\x02"
REQUESTS = [
    f"GET http://a.test/ HTTP/1.1\r\nHost: a\r\nKey: \x02\r\n\r\nGET http://b.test/ HTTP/1.0\r\n\r\n\x01{OK}",
    "POST http://b.test HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n\x01",
    f"CONNECT a.test:80 HTTP/1.1\r\nHost: a\r\n\r\nGET / HTTP/1.1\r\nHost: a.test\r\nK: \x02\r\n\r\n\x01{OK}",
    b"CONNECT b.test:443 HTTP/1.1\r\nHost: a\r\n\r\n" + HELLO,
]
HEADERS = ["Upgrade: websocket\r\n", "Expect: 100-continue\r\n", "Content-Length: ", "Host: c.test\r\n"]


@target(REQUESTS, [*HEADERS, "\x02", "\r\n", "a.test", "b.test", "c.test", "@", "HTTP/1.1 101 ", "HEAD "])
def proxy_sessions(_):
    """a.test has a secret, b.test is allowed and no other is. Each connection gets the input's reply."""
    policy, wallet = HostPolicy(hosts.parse_rules(["a.test", "b.test", "127.0.0.2"])), Wallet()
    stand_in = wallet.add(
        "TOKEN", (value := b"R3al-v4lue").decode(), hosts.parse_rules(["a.test:80"])
    ).encode()

    def check(data):
        request, _, reply = data.replace(value, b"").partition(b"\x01")
        client, asked, servers = Paired(request.replace(b"\x02", stand_in)), ["127.0.0.2"], []

        def connect(address, port):
            assert address == "127.0.0.2" and port in hosts.DEFAULT_PORTS
            # In a tunnel that is not HTTP's, a server has been given nothing to echo.
            knows_it = (asked[-1], port) == ("a.test", 80)
            servers.append((knows_it, Paired(reply.replace(b"\x02", value) if knows_it else reply)))
            asked.append(address)
            return servers[-1][1]

        dialer = Dialer(policy, Upstreams({}), lambda name: asked.append(name) or ["127.0.0.2"], connect)
        with suppress(OSError):
            ProxySession(client, dialer, Opener(wallet), lambda _: None, lambda _: None).serve()
        got, sent = client.heard(), [(knows_it, server.heard()) for knows_it, server in servers]
        assert set(asked) <= {"a.test", "b.test", "127.0.0.2"}
        assert all(knows_it or value not in heard for knows_it, heard in sent)
        assert value not in got or not any(value in heard for _, heard in sent)

    return check


@target(
    [
        "http://u:p%40@p.test:3128\x01.a.test, *\x01HTTP/1.1 200 OK\r\n\r\nrest",
        "p.test\x01\x01HTTP/1.1 407 No\r\n\r\n",
    ],
    ["://", "@", "[", "]", "%", "HTTP/1.1 100 ", "\r\n"],
)
def upstream_proxies(_):
    """The user's variables, of which an error quotes nothing, and that proxy's answer to a CONNECT."""

    def check(data):
        url, exempt, reply = fields(data, 3)
        try:
            Upstreams({"all_proxy": url, "no_proxy": exempt}).choose("a.test", 443, is_tunnel=True)
        except SandboxError as error:
            assert str(error) == "ALL_PROXY is not an http:// proxy, so it cannot be chained to."
        line = Paired(reply := os.fsencode(reply))
        with suppress(Failure):
            rest = through_upstream(hosts.Endpoint("a.test", 443), Line(line, Upstream("p.test", 80, [])))
            assert re.match(rb"HTTP/\d\.\d 2\d\d", reply) and reply.endswith(rest)
        line.heard()

    return check


@target([b"127.0.0.1".ljust(46, b"\0") + b"\1\1", bytes(46) + b"\x35\0"], [])
def redirect_greetings(_):
    """Without the password nothing is let in, and with it only what was offered."""
    listener = RedirectListener(Wallet())
    routes = listener.offer({("127.0.0.1", 0x0101): (offered := Route(Way.DIRECT, "a.test"))})

    def arrival(data):
        stream = io.BytesIO(data)
        with suppress(EOFError):
            return listener.arrival(SimpleNamespace(recv=lambda count, _: stream.read(min(count, 7))))

    def check(data):
        assert arrival(bytes(1) + data) is None or data.startswith(routes.password[1:])
        allowed = None, (offered, 0x0101), (Route(Way.RESOLVER), 53), (Route(Way.PROXY), listener.port)
        assert arrival(routes.password + data) in allowed

    return check


SESSION_BIND = b"\x1b\0\0\0\x18session-bind@openssh.com"


@target([b"\0\0\0\1\x0b\0\0\0\1\x13\0\0\0\2\x0da", b"\0\0\0\x1d" + SESSION_BIND], [SESSION_BIND, b"\0\0\0\1"])
def ssh_agent_requests(folder):
    """A made-up agent hears just the requests to list, sign and bind, and each request gets one reply."""
    listener, heard = socket.create_server(str(folder), family=socket.AF_UNIX), []

    def messages_in(stream):
        while (length := int.from_bytes(head := stream.read(4))) and len(head) == 4:
            if len(message := stream.read(min(length, 1 << 20))) < length:
                return
            yield message

    def be_the_agent():
        while True:
            with listener.accept()[0] as line, line.makefile("rb") as stream:
                for message in messages_in(stream):
                    heard.append(message)
                    line.sendall(b"\0\0\0\1\6")

    threading.Thread(target=be_the_agent, daemon=True).start()

    def check(data):
        heard.clear()
        client, requests = Paired(data), list(messages_in(io.BytesIO(data)))
        with suppress(EOFError):
            ssh_agent.serve(client, str(folder), lambda _: None, lambda _: None)
        passes = [each[0] in (11, 13) or each.startswith(SESSION_BIND) for each in requests]
        assert client.heard() == b"".join(b"\0\0\0\1\6" if each else b"\0\0\0\1\5" for each in passes)
        assert heard == [request for request, is_passed in zip(requests, passes, strict=True) if is_passed]

    return check
