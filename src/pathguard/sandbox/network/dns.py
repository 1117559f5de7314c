"""As much of DNS as a resolver for stand-in addresses needs (RFC 1035). No I/O.

The questions come from the command. One is only ever answered from here: it is never passed on.
"""

import re
import struct
from enum import IntEnum
from ipaddress import IPv4Address
from typing import NamedTuple

_HEADER = struct.Struct("!6H")
_IS_RESPONSE, _OPCODE, _RECURSION_DESIRED, _RECURSION_AVAILABLE = 0x8000, 0x7800, 0x0100, 0x0080
_INTERNET = 1
_LONGEST_NAME = 255
_POINTER_TO_QUESTION = 0xC000 | _HEADER.size
A, AAAA = 1, 28


class Code(IntEnum):
    NOERROR = 0
    SERVFAIL = 2
    NXDOMAIN = 3


class Question(NamedTuple):
    name: str | None  # in lower case. None if it can be no host's
    type: int
    echo: bytes  # the query's header and question, as they came


def parse(packet: bytes) -> Question | None:
    """None for anything but a plain query with one question, which then gets no answer."""
    if len(packet) < _HEADER.size:
        return None
    _, flags, questions, *_ = _HEADER.unpack_from(packet)
    if flags & (_IS_RESPONSE | _OPCODE) or questions != 1:
        return None
    labels, at = [], _HEADER.size
    while at < len(packet) and 0 < packet[at] < 64:  # a pointer has nothing to point at in a first name
        labels.append(packet[at + 1 : at + 1 + packet[at]])
        at += 1 + packet[at]
    if at + 5 > len(packet) or packet[at] or at - _HEADER.size >= _LONGEST_NAME:
        return None
    type, network = struct.unpack_from("!HH", packet, at + 1)
    is_host = labels and network == _INTERNET and all(re.fullmatch(rb"[\w-]+", label) for label in labels)
    return Question(b".".join(labels).decode().lower() if is_host else None, type, packet[: at + 5])


def reply(question: Question, code: Code, address: str | None = None) -> bytes:
    """Only a question for an IPv4 address gets it. It lives for no time, so that a new grant is seen."""
    id, flags, *_ = _HEADER.unpack_from(question.echo)
    record = b""
    if address and question.type == A:
        record = struct.pack("!HHHIH", _POINTER_TO_QUESTION, A, _INTERNET, 0, 4) + IPv4Address(address).packed
    flags = _IS_RESPONSE | _RECURSION_AVAILABLE | flags & _RECURSION_DESIRED | code
    return _HEADER.pack(id, flags, 1, bool(record), 0, 0) + question.echo[_HEADER.size :] + record
