"""Make `openat2` fail as it does in a container, with a seccomp filter."""

import ctypes
import errno
import os
import struct
import threading

OPENAT2 = 437  # the same number on x86, Arm, RISC-V, PowerPC and s390

PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, MODE_FILTER = 22, 38, 2
LOAD_WORD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
FAIL_WITH, ALLOW = 0x0005_0000, 0x7FFF_0000


def filter_openat2(error=errno.ENOSYS):
    """Filter the calling thread, and whatever it starts, for good."""
    steps = [
        (LOAD_WORD, 0, 0, 0),  # the system call's number
        (JUMP_IF_EQUAL, 0, 1, OPENAT2),
        (RETURN, 0, 0, FAIL_WITH | error),
        (RETURN, 0, 0, ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    _prctl(PR_SET_NO_NEW_PRIVS, 1, 0)
    _prctl(PR_SET_SECCOMP, MODE_FILTER, ctypes.addressof(program))


def without_openat2(function, error=errno.ENOSYS):
    """Call `function` in a fresh, filtered thread; return what it returns, or raise what it raises."""
    results, failures = [], []

    def run():
        try:
            filter_openat2(error)
            results.append(function())
        except BaseException as failure:
            failures.append(failure)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join()
    if failures:
        raise failures.pop()
    return results.pop()


def _prctl(option, first, second):
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))):
        number = ctypes.get_errno()
        raise OSError(number, f"prctl: {os.strerror(number)}")
