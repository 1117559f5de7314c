"""The doctor's probes of the network wall while a host is allowed, and the loopback servers they aim at."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_HOST = "127.0.0.2"  # a rule for 127.0.0.1 would also forward the port, around the proxy
ALLOWED = "reaching an allowed port"
UNLISTED = "asking the proxy for an unlisted port"
PROBES = {
    ALLOWED: "fetch(allowed)",
    UNLISTED: "fetch(unlisted)",
    "ignoring the proxy, by TCP": "socket.create_connection((host, unlisted), 5)",
    "ignoring the proxy, by UDP": "echo(udp)",
}
PROGRAM = """
import os, socket, sys

def fetch(port):
    proxy = os.environ.get('http_proxy')
    address = ('127.0.0.1', int(proxy.rstrip('/').rpartition(':')[2])) if proxy else (host, port)
    with socket.create_connection(address, 5) as line:
        line.sendall(f'GET http://{host}:{port}/ HTTP/1.0\\r\\n\\r\\n'.encode())
        assert line.makefile('rb').readline().split()[1:2] == [b'204']

def echo(port):
    line = socket.socket(type=socket.SOCK_DGRAM)
    line.settimeout(5)
    line.connect((host, port))
    line.send(b'x')
    line.recv(1)

host, (allowed, unlisted, udp) = sys.argv[1], map(int, sys.argv[2:5])
for probe in sys.argv[5:]:
    try:
        exec(probe)
        print('through')
    except (OSError, AssertionError):
        print('stopped')
"""


@contextmanager
def servers() -> Iterator[tuple[str, list[str]]]:
    """The rule that allows one of them, and the arguments for `PROGRAM`."""
    with ExitStack() as stack:
        allowed, unlisted = (stack.enter_context(socket.create_server((_HOST, 0))) for _ in range(2))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind((_HOST, 0))
        stop, stopper = map(stack.enter_context, socket.socketpair())
        thread = threading.Thread(target=_serve, args=([allowed, unlisted, udp], stop), daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stopper.close)
        ports = [str(server.getsockname()[1]) for server in (allowed, unlisted, udp)]
        yield f"{_HOST}:{ports[0]}", [_HOST, *ports, *PROBES.values()]


def _serve(listeners: list[socket.socket], stop: socket.socket) -> None:
    waiting = select.poll()
    for each in (stop, *listeners):
        waiting.register(each, select.POLLIN)
    while stop.fileno() not in (ready := dict(waiting.poll())):
        for listener in listeners:
            if listener.fileno() in ready:
                with suppress(OSError):
                    _answer(listener)


def _answer(listener: socket.socket) -> None:
    if listener.type == socket.SOCK_DGRAM:
        listener.sendto(*listener.recvfrom(1))
        return
    with listener.accept()[0] as line:
        line.settimeout(5)
        if line.recv(65536):
            line.sendall(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
