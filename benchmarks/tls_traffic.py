"""Both ends of the secrets' benchmark. It imports only the standard library, so it runs in any sandbox."""

import http.client
import os
import ssl
import statistics
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

HOST = "127.0.0.2"
EVENT = b"data: first\n\n"
_BLOCK = os.urandom(10**6)
_REQUESTS = 31


class Handler(BaseHTTPRequestHandler):
    """`GET /N` gives N megabytes, and `GET /events` two events with a pause between them."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        assert self.headers["Authorization"] == f"Bearer {os.environ['TOKEN']}"
        self.send_response(200)
        if self.path == "/events":
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self.wfile.write(chunk := b"%x\r\n%b\r\n" % (len(EVENT), EVENT))
            time.sleep(0.02)
            self.wfile.write(chunk + b"0\r\n\r\n")
            return
        self.send_header("Content-Length", str(int(self.path[1:]) * len(_BLOCK)))
        self.end_headers()
        for _ in range(int(self.path[1:])):
            self.wfile.write(_BLOCK)

    def handle(self) -> None:
        with suppress(OSError):
            super().handle()

    def log_message(self, *_: object) -> None:
        pass


def serve(certificate: str) -> None:
    """Print the port, then answer until stdin closes."""
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)
    server = ThreadingHTTPServer((HOST, 0), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    print(server.server_port, flush=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()


def first_chunk(port: int, which: str) -> float:
    """Seconds to the first event: on the "first" connection, on each "new" one, or on a "kept" one."""
    proxy, context = urlsplit(os.environ["https_proxy"]), ssl.create_default_context()
    line = http.client.HTTPSConnection(proxy.hostname or "", proxy.port, context=context)
    line.set_tunnel(HOST, port)
    times = []
    for _ in range(1 if which == "first" else _REQUESTS):
        start = time.perf_counter()
        line.request("GET", "/events", headers={"Authorization": f"Bearer {os.environ['TOKEN']}"})
        reply = line.getresponse()
        assert reply.read(len(EVENT)) == EVENT
        times.append(time.perf_counter() - start)
        reply.read()
        if which == "new":
            line.close()
    return statistics.median(times)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(sys.argv[2])
    else:
        print(first_chunk(int(sys.argv[2]), sys.argv[1]))
