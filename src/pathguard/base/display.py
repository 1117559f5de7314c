"""Showing untrusted text, so that a terminal or a log takes it as text."""

import re

_SHORT_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_LONGEST_QUOTE = 300
_OWN_COMMAND = "`pathguard "  # how a message begins a command for the user to run
_ESCAPE_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-B]|[78=>])"


def printable(text: str, *, keep: str = "") -> str:
    """Escape control characters, invisible ones and undecodable bytes, except those in `keep`."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in keep else _escape(char) for char in text)


def _escape(char: str) -> str:
    code = ord(char)
    if 0xDC80 <= code <= 0xDCFF:  # a byte that is not UTF-8, as os.fsdecode keeps it
        return f"\\x{code - 0xDC00:02x}"
    if code < 0x80:
        return _SHORT_ESCAPES.get(char, f"\\x{code:02x}")
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def without_escape_sequences(text: str) -> str:
    """A program's output, less its colours, titles and cursor movements."""
    return re.sub(_ESCAPE_SEQUENCE, "", text)


def foreign(text: str) -> str:
    """A name inside a message, such that it cannot pass for a command that pathguard offers."""
    return printable(text).replace(_OWN_COMMAND, "\\x60pathguard ")


def quoted(text: str) -> str:
    if len(text) > _LONGEST_QUOTE:
        text = f"{text[: _LONGEST_QUOTE // 2]}...{text[-_LONGEST_QUOTE // 2 :]}"
    return f"'{foreign(text)}'"


def shell_word(text: str) -> str:
    """Quote `text` for a command line that a message invites the user to paste."""
    import shlex

    # As in `foreign`, but a shell must read the same word.
    return printable(shlex.quote(text)).replace(_OWN_COMMAND, "`''pathguard ")


def in_units(size: int) -> str:
    """A number of bytes, for people."""
    for unit, shift in (("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >> shift:
            return f"{size / (1 << shift):.1f} {unit}"
    return f"{size} B"


def describe(error: Exception) -> str:
    """An exception as one line, without Python's "[Errno 2]"."""
    if not isinstance(error, OSError) or not error.strerror:
        return printable(str(error), keep="\n")
    names = [quoted(str(name)) for name in (error.filename, error.filename2) if name is not None]
    if not names or names[0] in error.strerror:
        return printable(error.strerror)
    return f"{printable(error.strerror)}: {' -> '.join(names)}"
