"""The user's ssh agent, for listing keys and signing alone.

Its other requests add and remove keys, lock it, and make it load a library into a process on the host.
"""

from collections.abc import Callable
from socket import AF_UNIX, MSG_WAITALL, socket

from pathguard.guard.refusal import Caution, Verdict

_REQUEST_IDENTITIES, _SIGN_REQUEST, _EXTENSION = b"\x0b", b"\x0d", b"\x1b"
# By this ssh says which server it is talking to, which the agent needs for a key that is tied to some.
_SESSION_BIND = _EXTENSION + (24).to_bytes(4) + b"session-bind@openssh.com"
_FAILURE = b"\x05"
_LONGEST_MESSAGE = 256 * 1024  # as in OpenSSH
_REFUSED = Caution(
    False, "special", "", None, "Refused a request to ssh's agent: commands may only list its keys and sign."
)


def serve(
    client: socket, path: str, report: Callable[[Verdict], None], track: Callable[[socket], None]
) -> None:
    """Raises EOFError when either side is done."""
    with socket(AF_UNIX) as agent:
        track(agent)
        for end in (client, agent):
            end.settimeout(None)  # a key may wait for the user's touch
        agent.connect(path)
        while request := _receive(client):
            if request.startswith((_REQUEST_IDENTITIES, _SIGN_REQUEST, _SESSION_BIND)):
                _send(agent, request)
                _send(client, _receive(agent))
                continue
            if not request.startswith(_EXTENSION):  # clients try those, and do without
                report(_REFUSED)
            _send(client, _FAILURE)


def _receive(line: socket) -> bytes:
    length = int.from_bytes(_exactly(line, 4))
    if length > _LONGEST_MESSAGE:
        raise EOFError
    return _exactly(line, length)


def _exactly(line: socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := line.recv(count - len(data), MSG_WAITALL)):
            raise EOFError
        data += more
    return data


def _send(line: socket, message: bytes) -> None:
    line.sendall(len(message).to_bytes(4) + message)
