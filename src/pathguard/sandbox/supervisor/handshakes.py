"""Hearing which ports on the sandbox's loopback refuse a connection, whatever program tried and however it
words that. A raw socket gets a copy of each answer to a SYN; it can change nothing."""

import ctypes
import struct
from _socket import AF_INET, AF_INET6, IPPROTO_TCP, MSG_DONTWAIT, SOCK_RAW, SOL_SOCKET, inet_ntoa, socket

from pathguard.sandbox.protocol import MOST_UNANSWERED, Unanswered

_SO_ATTACH_FILTER = 26
_SYN_ACK, _RST_ACK = 0x12, 0x14
_IPV4_HEADER = 20  # the kernel's own answers have no options. An IPv6 socket gets no header
_MOST_AT_ONCE = 1000


def _filter(tcp: int) -> bytes:
    """Classic BPF that keeps an acceptance, or a reset with sequence number 0, which is a refusal."""
    load_byte, load_word, jump_equal, give = 0x30, 0x20, 0x15, 0x06
    program = (
        (load_byte, 0, 0, tcp + 13),
        (jump_equal, 3, 0, _SYN_ACK),
        (jump_equal, 0, 3, _RST_ACK),
        (load_word, 0, 0, tcp + 4),
        (jump_equal, 0, 1, 0),
        (give, 0, 0, tcp + 20),
        (give, 0, 0, 0),
    )
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


class Handshakes:
    """Made with rights over the network namespace. Without raw sockets it hears nothing."""

    def __init__(self) -> None:
        self.sockets: dict[socket, int] = {}  # each with the place of its packets' TCP header
        self._refused: dict[int, str] = {}
        for family, tcp in ((AF_INET, _IPV4_HEADER), (AF_INET6, 0)):
            try:
                raw = socket(family, SOCK_RAW, IPPROTO_TCP)
            except OSError:
                continue
            code = ctypes.create_string_buffer(program := _filter(tcp), len(program))
            raw.setsockopt(
                SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(program) // 8, ctypes.addressof(code))
            )
            self.sockets[raw] = tcp

    def forget(self) -> None:
        """What came before the command is another's."""
        self.news()
        self._refused.clear()

    def news(self) -> Unanswered | None:
        """The ports that have refused and not accepted since, if that has changed."""
        before, accepted = dict(self._refused), set()
        for raw, tcp in self.sockets.items():
            for _ in range(_MOST_AT_ONCE):
                try:
                    packet = raw.recv(tcp + 20, MSG_DONTWAIT)
                except OSError:
                    break
                port, flags = struct.unpack_from("!H11xB", packet.ljust(tcp + 20), tcp)
                if flags == _SYN_ACK:
                    accepted.add(port)
                elif flags == _RST_ACK and len(self._refused) < MOST_UNANSWERED:
                    self._refused.setdefault(port, inet_ntoa(packet[12:16]) if tcp else "::1")
        self._refused = {port: address for port, address in self._refused.items() if port not in accepted}
        return Unanswered(self._refused) if self._refused != before else None
