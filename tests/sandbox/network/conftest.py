"""Loopback servers, and names that lead only to them."""

import hashlib
import io
import json
import os
import socket
import ssl
import subprocess
import tarfile
import threading
import zipfile
from contextlib import ExitStack, suppress
from http.server import SimpleHTTPRequestHandler

import pytest


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """The only DNS there is: `*.test` is 127.0.0.2. Holds the names that were asked for."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    asked = []

    def look_up(host, port, *_, **__):
        host = os.fsdecode(host)
        if host.endswith(".test"):
            asked.append(host)
            host = "127.0.0.2"
        host = "127.0.0.1" if host == "localhost" else host
        if not (host.startswith("127.") and host.replace(".", "").isdecimal()):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (host, port or 0))]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return asked


class Server:
    """Calls `handle` with each connection, in a thread."""

    def __init__(self, handle, address):
        self.listener = socket.create_server((address, 0), backlog=256)
        self.port = self.listener.getsockname()[1]
        self.authority = f"{address}:{self.port}"
        self.rules = [f"good.test:{self.port}", self.authority]
        self.requests = []
        self.lines = []
        self._threads = [threading.Thread(target=self._accept, args=[handle])]
        self._threads[0].start()

    def _accept(self, handle):
        with suppress(OSError):
            while True:
                self.lines.append(self.listener.accept()[0])
                thread = threading.Thread(target=self._serve, args=[handle, self.lines[-1]])
                thread.start()
                self._threads.append(thread)

    def _serve(self, handle, line):
        with line, suppress(OSError):
            handle(line, self)

    def close(self):
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self._threads[0].join()
        for line in self.lines:
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        self.listener.close()


class Pages(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if not self.path.startswith("/to/"):
            return super().do_GET()
        self.send_response(302)
        self.send_header("Location", self.path.removeprefix("/to/"))
        self.send_header("Content-Length", "0")
        return self.end_headers()

    def log_request(self, *_):
        self.server.requests.append((self.requestline, dict(self.headers)))

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(handle, address="127.0.0.2"):
            server = Server(handle, address)
            stack.callback(server.close)
            return server

        yield start


@pytest.fixture
def echo(serve):
    def handle(line, _):
        while data := line.recv(65536):
            line.sendall(data)

    return lambda address="127.0.0.2": serve(handle, address)


@pytest.fixture
def pages(tmp_path):
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages/index.html").write_text("MARK")
    return tmp_path / "pages"


@pytest.fixture
def index(pages):
    (pages / "tiny").mkdir()
    with zipfile.ZipFile(pages / "tiny/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "MARK")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")


@pytest.fixture
def npm_package(pages):
    def publish(url):
        manifest = {"name": "tiny", "version": "1.0.0"}
        with tarfile.open(pages / "tiny.tgz", "w:gz") as archive:
            entry = tarfile.TarInfo("package/package.json")
            entry.size = len(data := json.dumps(manifest).encode())
            archive.addfile(entry, io.BytesIO(data))
        digest = hashlib.sha1((pages / "tiny.tgz").read_bytes()).hexdigest()
        version = manifest | {"dist": {"tarball": f"{url}/tiny.tgz", "shasum": digest}}
        (pages / "tiny").write_text(json.dumps({"name": "tiny", "versions": {"1.0.0": version}}))

    return publish


@pytest.fixture
def web(serve, pages):
    def start(address="127.0.0.2", tls=None):
        def handle(line, server):
            with tls.wrap_socket(line.dup(), server_side=True) if tls else line as wrapped:
                Pages(wrapped, ("", 0), server, directory=pages)

        return serve(handle, address)

    return start


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """For good.test: its text, and a server's context."""
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert "
        "-subj /CN=good.test -addext subjectAltName=DNS:good.test"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert", folder / "key")
    return (folder / "cert").read_text(), context
