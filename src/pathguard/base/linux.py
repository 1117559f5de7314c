"""The system calls that Python does not wrap."""

import ctypes
import os

libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long


def checked(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def _words(arguments: tuple[object, ...]) -> list[object]:
    # These two functions are variadic, so a plain int would leave half of its register undefined.
    return [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]


def syscall(number: int, *arguments: object) -> int:
    return checked(libc.syscall(*_words((number, *arguments))))


def prctl(option: int, *arguments: object) -> int:
    return checked(libc.prctl(option, *_words((*arguments, 0, 0, 0, 0)[:4])))
