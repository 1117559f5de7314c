"""Seeing a name change on the host, even for a moment."""

import ctypes
import os
import struct
import threading
from contextlib import contextmanager
from select import select

IN_MODIFY, IN_Q_OVERFLOW = 0x2, 0x4000
IN_CHANGES = IN_MODIFY | 0x3CC  # and attrib, close_write, moved_from, moved_to, create and delete


@contextmanager
def watching(root, guarded):
    """Yields a set that gets the names that changed.

    Each of `guarded` is a folder with a slash, for all that it holds, or any other name, which may be absent.
    Of git's config only a write in place counts: its times may change, and what passes may replace it.
    """
    libc, seen, (stopping, stop) = ctypes.CDLL(None), set(), os.pipe()
    events = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    places = {}
    for name in guarded:
        place = name if os.path.lexists(root / name) else os.path.dirname(name) or "."
        mask = IN_MODIFY if name.endswith(".git/config") else IN_CHANGES
        places[libc.inotify_add_watch(events, bytes(root / place), mask)] = place
    assert -1 not in places

    def listen():
        """All along, since the folder of an absent name may be busy enough to fill the queue."""
        while events in select([events, stopping], [], [])[0]:
            data, at = os.read(events, 1 << 20), 0
            while at < len(data):
                watch, mask, _, length = struct.unpack_from("iIII", data, at)
                entry = os.fsdecode(data[at + 16 : at + 16 + length].rstrip(b"\0"))
                at += 16 + length
                if mask & IN_Q_OVERFLOW:
                    seen.add("too many to list")
                    continue
                name = os.path.normpath(os.path.join(places[watch], entry))
                if places[watch] in guarded or name in guarded:
                    seen.add(name)

    (listener := threading.Thread(target=listen)).start()
    try:
        yield seen
    finally:
        os.close(stop)
        listener.join()
        os.close(stopping)
        os.close(events)
