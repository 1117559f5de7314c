"""TLS hellos, real and made up."""

import ssl
from contextlib import suppress


def real_hello(name):
    context, outgoing = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.check_hostname = False
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def vector(size, data):
    return len(data).to_bytes(size) + data


def made_hello(*lists):
    """With a server name extension for each list of names."""
    bodies = [vector(2, b"".join(b"\0" + vector(2, name) for name in names)) for names in lists]
    extensions = b"".join(b"\0\0" + vector(2, body) for body in bodies)
    body = b"\3\3" + bytes(32) + b"\0" + vector(2, b"\x13\1") + b"\1\0" + vector(2, extensions)
    return b"\x16\3\1" + vector(2, b"\1" + vector(3, body))


def in_records(hello, size):
    return b"".join(b"\x16\3\1" + vector(2, hello[at : at + size]) for at in range(5, len(hello), size))
