"""Using a helper's idle time to take the page faults that would otherwise delay its command.

After a fork, the first write to each page copies it, and Python writes to every object that it touches.
"""

import ctypes

from pathguard.base.linux import libc
from pathguard.sandbox.channel import Channel

_MADV_POPULATE_READ, _MADV_POPULATE_WRITE = 22, 23
_ADVICE = {b"r--p": _MADV_POPULATE_READ, b"r-xp": _MADV_POPULATE_READ, b"rw-p": _MADV_POPULATE_WRITE}
_IDLE_SECONDS = 0.02  # an order that is about to come is not kept waiting
_LARGEST_MAPPING = 16 << 20


def prefault_if_idle(orders: Channel) -> None:
    if orders.has_news(_IDLE_SECONDS):
        return
    with open("/proc/self/maps", "rb") as maps:
        mappings = [line.split()[:2] for line in maps]
    for span, mode in mappings:
        start, end = (int(address, 16) for address in span.split(b"-"))
        if mode in _ADVICE and end - start <= _LARGEST_MAPPING and not orders.has_news():
            libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _ADVICE[mode])  # only a hint
