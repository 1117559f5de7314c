"""Making a stand-in that passes for the real value with a program that checks its shape. No I/O."""

import re
from _blake2 import blake2b
from typing import NamedTuple

SHORTEST = 8  # a shorter value would turn up in replies by chance, and be swapped there
# What says only which kind of token it is. A JWT's claims are of no use without its signature.
_PUBLIC_START = (
    rb"eyJ[\w-]+\.[\w-]+\.|sk-ant-[a-z]+\d\d-|sk-(proj-|or-v1-)?|[spr]k_(live|test)_|gh[pousr]_|github_pat_"
    rb"|gl[a-z]{2,4}-|npm_|hf_|gsk_|xai-|pypi-|xox[a-z]-|AIza|AKIA|ya29\.|1//|rt_"
)
_DIGITS, _LOWER = b"0123456789", b"abcdefghijklmnopqrstuvwxyz"
_ALPHABETS = (_DIGITS, _DIGITS + b"abcdef", _DIGITS + b"ABCDEF")
_SEPARATORS = b"-_.:="


class Swap(NamedTuple):
    """The two are equally long, so that no length in a reply changes."""

    value: bytes
    stand_in: bytes
    public: int = 0  # how many bytes both start with


def objection_to(value: str) -> str | None:
    if not value.isprintable():
        return "holds a line break or a control character, so no header can carry it"
    if len(value) < SHORTEST:
        return f"is shorter than {SHORTEST} characters, so it cannot be told from other text in a reply"
    return None


def swap_for(value: bytes, key: bytes) -> Swap:
    """The same for every command, and no help in guessing the value without the key."""
    start = re.match(_PUBLIC_START, value)
    public = start.end() if start and len(value) - start.end() >= SHORTEST else 0
    hidden = value[public:]
    fitting = (each for each in _ALPHABETS if not hidden.translate(None, each + _SEPARATORS))
    alphabet = next(fitting, _DIGITS + _LOWER + _LOWER.upper())
    noise = b"".join(
        blake2b(b"%d:%b" % (at, value), key=key).digest()
        for at in range(0, len(hidden), blake2b.MAX_DIGEST_SIZE)
    )
    made = bytes(
        old if old in _SEPARATORS else alphabet[new % len(alphabet)]
        for old, new in zip(hidden, noise, strict=False)
    )
    return Swap(value, value[:public] + made, public)
