"""What a listener is for."""

from enum import Enum, auto


class Route(Enum):
    PROXY = auto()
    HOST_PORT = auto()  # from the sandbox's loopback to the host's
    PUBLISHED = auto()  # from the host's loopback to the sandbox's
