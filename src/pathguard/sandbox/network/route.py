"""What a listener is for."""

from enum import Enum, auto
from typing import NamedTuple


class Way(Enum):
    PROXY = auto()
    DIRECT = auto()  # to one allowed host, for a program that ignores the proxy
    HOST_PORT = auto()  # from the sandbox's loopback to the host's
    PUBLISHED = auto()  # from the host's loopback to the sandbox's
    SSH_AGENT = auto()
    REDIRECTED = auto()  # each connection says which of the others it is for
    RESOLVER = auto()  # over TCP


class Route(NamedTuple):
    way: Way
    host: str = ""  # that a direct one leads to, or the socket of ssh's agent
