"""Both ends of the network benchmark. It imports only the standard library, so it runs in any sandbox."""

import asyncio
import base64
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from urllib.parse import unquote, urlsplit

HOST = "127.0.0.2"  # not in any NO_PROXY, and not forwarded as a host port
_BLOCK = memoryview(bytes(1 << 20))


def serve() -> None:
    """Print the port, then answer `GET /N` with N bytes until stdin closes."""
    listener = socket.create_server((HOST, 0), backlog=4096)
    print(listener.getsockname()[1], flush=True)

    async def answer(line: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        with line, suppress(OSError):
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            left = int((await _head(line))[0].split()[1].rpartition(b"/")[2])
            head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\nConnection: close\r\n\r\n" % left
            await loop.sock_sendall(line, head)
            while left:
                block = _BLOCK[:left]
                await loop.sock_sendall(line, block)
                left -= len(block)

    async def accept() -> None:
        listener.setblocking(False)
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(answer((await asyncio.get_running_loop().sock_accept(listener))[0]))

    threading.Thread(target=asyncio.run, args=(accept(),), daemon=True).start()
    sys.stdin.read()


async def _head(line: socket.socket) -> tuple[bytes, bytes]:
    data = b""
    while b"\r\n\r\n" not in data:
        if not (more := await asyncio.get_running_loop().sock_recv(line, 4096)):
            raise ConnectionError("closed before the end of the head")
        data += more
    head, _, rest = data.partition(b"\r\n\r\n")
    return head, rest


async def fetch_all(route: str, port: int, size: int, count: int, at_once: int) -> float:
    """Seconds to fetch `size` bytes `count` times, each on a new connection."""
    loop, buffer = asyncio.get_running_loop(), bytearray(1 << 20)
    origin, address, login = f"{HOST}:{port}", (HOST, port), ""
    if route != "direct":
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            sys.exit("the sandbox has the host's network")
        proxy = urlsplit(os.environ["http_proxy"])
        assert proxy.hostname in ("localhost", "127.0.0.1") and proxy.port
        address = "127.0.0.1", proxy.port
        if proxy.username:
            secret = base64.b64encode(unquote(f"{proxy.username}:{proxy.password}").encode())
            login = f"Proxy-Authorization: Basic {secret.decode()}\r\n"
        await _await_listener(address)

    async def ask(line: socket.socket, start: str, extra: str) -> bytes:
        await loop.sock_sendall(line, f"{start} HTTP/1.1\r\nHost: {origin}\r\n{extra}\r\n".encode())
        head, rest = await _head(line)
        assert head.split()[1] == b"200", head
        return rest

    async def fetch() -> None:
        with socket.socket() as line:
            line.setblocking(False)
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await loop.sock_connect(line, address)
            if route == "CONNECT":
                await ask(line, f"CONNECT {origin}", login)
            prefix, extra = (f"http://{origin}", login) if route == "HTTP" else ("", "")
            received = len(await ask(line, f"GET {prefix}/{size}", extra + "Connection: close\r\n"))
            while received < size and (more := await loop.sock_recv_into(line, buffer)):
                received += more
            assert received == size, f"{received} of {size} bytes"

    turns = iter(range(count))

    async def work() -> None:
        for _ in turns:
            await fetch()

    start = time.perf_counter()
    await asyncio.gather(*(work() for _ in range(at_once)))
    return time.perf_counter() - start


async def _await_listener(address: tuple[str, int]) -> None:
    """sandbox-runtime starts its relay alongside the command, so it may not be listening yet."""
    for _ in range(100):
        with socket.socket() as line:
            is_listening = line.connect_ex(address) == 0
        await asyncio.sleep(0.1)  # also lets each proxy finish starting
        if is_listening:
            return


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve()
    else:
        port, size, count, at_once, limit = map(int, sys.argv[2:])
        try:
            print(asyncio.run(asyncio.wait_for(fetch_all(sys.argv[1], port, size, count, at_once), limit)))
        except TimeoutError:
            print("inf")
