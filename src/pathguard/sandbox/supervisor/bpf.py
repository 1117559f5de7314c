"""Writing a seccomp filter in classic BPF, and installing it. Pieces of code are bytes, joined with `+`."""

import ctypes
import errno
import struct

from pathguard.base.linux import prctl, syscall
from pathguard.sandbox.syscalls import NEWEST_CALL, NUMBERS, machine_named, number_of

_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, _SECCOMP_SET_MODE_FILTER = 22, 2, 1
_SECCOMP_RET_KILL_PROCESS, _SECCOMP_RET_ERRNO = 0x80000000, 0x00050000
_SECCOMP_RET_USER_NOTIF, _SECCOMP_RET_ALLOW = 0x7FC00000, 0x7FFF0000
_BPF_LD_W_ABS, _BPF_AND_K, _BPF_RET_K = 0x20, 0x54, 0x06
_BPF_JEQ_K, _BPF_JGT_K, _BPF_JSET_K = 0x15, 0x25, 0x45

_instruction = struct.Struct("<HBBI").pack  # the code, the jumps if true and if false, and the constant
_SIZE = 8
_LOAD_NUMBER = _instruction(_BPF_LD_W_ABS, 0, 0, 0)
_LOAD_ARCHITECTURE = _instruction(_BPF_LD_W_ABS, 0, 0, 4)
_KILL = _instruction(_BPF_RET_K, 0, 0, _SECCOMP_RET_KILL_PROCESS)
ALLOW = _instruction(_BPF_RET_K, 0, 0, _SECCOMP_RET_ALLOW)
USER_NOTIF = _instruction(_BPF_RET_K, 0, 0, _SECCOMP_RET_USER_NOTIF)

# Calls, and the code that answers them, which ends in a return. The first rule for a call holds.
Rules = list[tuple[tuple[str, ...], bytes]]


def assemble(rules: Rules, machine: str | None) -> bytes:
    column, architecture = machine_named(machine)
    # Another ABI numbers its calls differently. With errors in place of a kill, it could not even exit.
    code = _LOAD_ARCHITECTURE + unless((architecture,), _KILL)
    code += _LOAD_NUMBER + _instruction(_BPF_JGT_K, 0, 1, NEWEST_CALL) + fail(errno.ENOSYS)
    for names, answer in rules:
        if numbers := tuple(number for name in names if (number := NUMBERS[name][column]) is not None):
            code += when(numbers, answer)
    return code + ALLOW


def set_filter(program: bytes, flags: int = 0) -> int:
    """Only flags need the `seccomp` call, which an outer sandbox may refuse."""
    instructions = ctypes.create_string_buffer(program, len(program))
    sock_fprog = struct.pack("HP", len(program) // _SIZE, ctypes.addressof(instructions))
    if not flags:
        return prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, sock_fprog)
    return syscall(number_of("seccomp"), _SECCOMP_SET_MODE_FILTER, flags, sock_fprog)


def fail(code: int) -> bytes:
    return _instruction(_BPF_RET_K, 0, 0, _SECCOMP_RET_ERRNO | code)


def argument(index: int, *, high: bool = False) -> bytes:
    """Load half of an argument. The kernel ignores the high half of an int, so a filter must too."""
    return _instruction(_BPF_LD_W_ABS, 0, 0, 16 + 8 * index + 4 * high)


def when(values: tuple[int, ...], then: bytes) -> bytes:
    """Run `then` if the loaded word is one of `values`."""
    *others, last = values
    code = [_instruction(_BPF_JEQ_K, len(others) - index, 0, value) for index, value in enumerate(others)]
    return b"".join(code) + _instruction(_BPF_JEQ_K, 0, len(then) // _SIZE, last) + then


def unless(values: tuple[int, ...], then: bytes) -> bytes:
    """Run `then` if the loaded word is none of `values`."""
    past = len(values) - 1 + len(then) // _SIZE
    return (
        b"".join(_instruction(_BPF_JEQ_K, past - index, 0, value) for index, value in enumerate(values))
        + then
    )


def when_any_bit(bits: int, then: bytes) -> bytes:
    return _instruction(_BPF_JSET_K, 0, len(then) // _SIZE, bits) + then


def masked(bits: int) -> bytes:
    """Keep only these bits of the loaded word."""
    return _instruction(_BPF_AND_K, 0, 0, bits)


def if_any_flag(index: int, flags: int, answer: bytes) -> bytes:
    return argument(index) + when_any_bit(flags, answer) + ALLOW


def require(index: int, values: tuple[int, ...], otherwise: bytes) -> bytes:
    return argument(index) + unless(values, otherwise)
