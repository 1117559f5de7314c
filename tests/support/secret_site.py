"""A site that wants a token, and has every way of giving it back."""

import gzip
import hashlib
import json
import os
import subprocess
from base64 import b64decode
from urllib.parse import quote

from support.handlers import Handler

TOKEN = "ghp_R3alT0kenThatMustNeverBeSeenInside0001"
HIDDEN = TOKEN.removeprefix("ghp_")


def login_in(header):
    kind, _, value = (header or "").partition(" ")
    return b64decode(value).decode() if kind == "Basic" else value


class Site(Handler):
    """`self.server` has `token`, `requests` for what came, and `resume`, which a stream waits for."""

    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.requests.append((self.requestline, dict(self.headers)))
        name = self.path.split("/")[1].partition("?")[0]
        if action := getattr(self, f"open_{name}", None):
            action()
        elif self.server.token not in login_in(self.headers["Authorization"]):
            self.body()
            self.reply(b"who?", 401, ("WWW-Authenticate", 'Basic realm="site"'))
        elif name.endswith(".git"):
            self.git()
        else:
            super().do_GET()

    do_POST = do_GET

    def reply(self, body, status=200, *headers, reason=None):
        self.send_response(status, reason)
        for header in (*headers, ("Content-Length", len(body))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def stream(self, pieces, *headers):
        self.send_response(200)
        for header in (*headers, ("Transfer-Encoding", "chunked")):
            self.send_header(*header)
        self.end_headers()
        for piece in pieces:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    @property
    def echo(self):
        return self.headers["Authorization"].encode()

    def open_echo(self):
        text = self.echo.decode()
        self.reply(self.echo, 200, ("X-Echo", text), reason=text)

    def open_spelt(self):
        login = login_in(self.echo.decode())
        forms = [quote(login, ""), json.dumps(login).replace("/", "\\/"), login[4:]]
        self.reply(" ".join(forms).encode())

    def open_bytewise(self):
        self.stream(bytes([byte]) for byte in self.echo)

    def open_gzip(self):
        packed = gzip.compress(self.echo)
        self.stream((bytes([byte]) for byte in packed), ("Content-Encoding", "gzip"))

    def open_encoded(self):
        self.reply(self.echo, 200, ("Content-Encoding", self.path.rpartition("/")[2]))

    def open_malformed(self):
        self.wfile.write(self.echo + b"\r\n\r\n")
        self.close_connection = True

    def open_earlier(self):
        self.reply(json.dumps(self.server.requests).encode())

    def open_to(self):
        self.reply(b"", 307, ("Location", self.path.removeprefix("/to/")))

    def open_close(self):
        self.reply(b"closed")
        self.close_connection = True

    def open_digest(self):
        self.reply(hashlib.sha256(self.body()).hexdigest().encode())

    def open_events(self):
        def events():
            yield b"data: first\n\n"
            self.server.resume.wait(60)
            yield b"data: " + self.echo + b"\n\n"

        self.stream(events())

    def open_socket(self):
        """A WebSocket: the token in two frames with a ping between them, then echoes of short messages."""
        self.accept_websocket()
        for first, payload in ((0x01, self.echo[:20]), (0x89, self.echo), (0x80, self.echo[20:])):
            self.wfile.write(bytes([first, len(payload)]) + payload)
        self.wfile.write(b"\x82\x7f" + (1 << 20).to_bytes(8) + b"x" * (1 << 20))
        first = 0
        while first != 0x88:
            first, second, *mask = self.rfile.read(6)
            payload = bytes(byte ^ mask[at % 4] for at, byte in enumerate(self.rfile.read(second & 0x7F)))
            self.wfile.write(bytes([first, len(payload)]) + payload)
        self.close_connection = True

    def git(self):
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": self.directory,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "someone",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        done = subprocess.run(["git", "http-backend"], input=self.body(), env=variables, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        self.reply(body, 200, *(line.split(": ", 1) for line in head.decode().splitlines()))
