import socket
import threading
from contextlib import suppress

import pytest

from pathguard.sandbox.network.relay import relay
from support.authority import Authority
from support.secret_site import TOKEN, Site


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def site(serve, pages, authority, monkeypatch):
    """Starts one. The user trusts its authority, and has its token in TOKEN."""
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    monkeypatch.setenv("TOKEN", TOKEN)

    def start(name="good.test", *, context=None, is_plain=False, address="127.0.0.2"):
        context = context or authority.context_for(name, address)

        def handle(line, server):
            with line if is_plain else context.wrap_socket(line.dup(), server_side=True) as wrapped:
                Site(wrapped, ("", 0), server, directory=pages)

        server = serve(handle, address)
        server.token, server.resume = TOKEN, threading.Event()
        server.host = f"{name}:{server.port}"
        server.url = f"{'http' if is_plain else 'https'}://{server.host}"
        return server

    return start


@pytest.fixture
def trusted(either, site):
    """A site, and a sandbox in which TOKEN is a secret for it."""
    server = site()
    either.open(secrets={"TOKEN": [server.host]}, hosts=[server.authority])
    return server


@pytest.fixture
def upstream(serve, monkeypatch):
    """The user's own proxy, which leads every tunnel to that port of 127.0.0.2."""

    def handle(line, server):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := line.recv(1)):
            head += byte
        server.requests.append(head)
        if head.startswith(b"CONNECT"):
            port = int(head.split()[1].rpartition(b":")[2])
            with socket.create_connection(("127.0.0.2", port)) as onward, suppress(OSError):
                line.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                relay(line, onward)

    server = serve(handle, "127.0.0.3")
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://{server.authority}")
    return server
