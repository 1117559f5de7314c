"""Files as text, such that encoding the text again gives the very same bytes.

In every tool a line ends at "\\n", and nowhere else. A last line needs no "\\n".
"""

import codecs
import re
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from pathguard.lines.blocks import Lines
from pathguard.lines.recoding import decoded, joined, to_utf8
from pathguard.tools.results import ToolError

SNIFFED_BYTES = 8000  # as git looks at, for a NUL
# UTF-32's mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_SURROGATE = re.compile("[\ud800-\udfff]")


class Format(NamedTuple):
    bom: bytes = b""
    codec: str = "utf-8"

    @property
    def is_wide(self) -> bool:
        return self.codec.startswith(("utf-16", "utf-32"))

    def is_binary(self, head: bytes) -> bool:
        return not self.is_wide and b"\0" in head[:SNIFFED_BYTES]


def sniff(head: bytes, encoding: str | None = None) -> Format:
    """The format of a file that starts with `head`. Without a mark or an `encoding`, it is UTF-8."""
    marked = next((Format(*mark) for mark in _MARKS if head.startswith(mark[0])), None)
    if encoding is None:
        return marked or Format()
    codec = _codec(encoding)
    if marked and marked.codec.startswith(codec.removesuffix("-sig")):
        return marked
    # Python's own marks would be written before every piece that is encoded.
    unmarked = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(codec)
    return Format("\ufeff".encode(unmarked) if unmarked and not head else b"", unmarked or codec)


def _codec(encoding: str) -> str:
    try:
        if "\n".encode(encoding).decode(encoding) == "\n":
            return codecs.lookup(encoding).name
    except (LookupError, ValueError):
        pass
    raise ToolError(
        f"{encoding[:80]!r} is not a known text encoding. Examples: utf-8, utf-16, cp1252, shift_jis."
    )


def readable(text: str) -> str:
    """`text` for a reply: each byte that could not be decoded becomes U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


class Document:
    """A whole file. `body` is its text in UTF-8, whatever its format, and edits make one body from another.

    What cannot be decoded is a surrogate in each of the `lines`, so it survives an edit.
    """

    def __init__(self, data: bytes, encoding: str | None = None) -> None:
        self.format = sniff(data, encoding)
        if self.format.is_binary(data):
            raise ToolError(
                "It holds NUL bytes, so it is not text. For UTF-16 without a BOM, give `encoding`."
            )
        self._is_guessed = encoding is None and not self.format.bom
        self._errors = "surrogatepass" if self.format.is_wide else "surrogateescape"
        if self.format.codec == "utf-8":
            self.body = data.removeprefix(self.format.bom)
            return
        try:
            self.body = to_utf8(memoryview(data)[len(self.format.bom) :], self.format.codec, self._errors)
            is_faithful = self.to_bytes(self.body) == data
        except UnicodeError:
            is_faithful = False
        if not is_faithful:
            raise ToolError(
                f"It is not valid {self.format.codec}, or would not keep its bytes in that encoding."
            )

    def lines(self, body: bytes) -> Lines:
        return Lines(body, "surrogateescape" if self.format.codec == "utf-8" else "surrogatepass")

    def accept(self, new_text: str) -> None:
        """Refuse text from a model that this file cannot faithfully take."""
        if not new_text.isascii() and not _SURROGATE.search(new_text) and self._is_legacy:
            raise ToolError(UNKNOWN_ENCODING)
        encode_new(new_text, self.format)

    @cached_property
    def _is_legacy(self) -> bool:
        return self._is_guessed and not is_utf8(self.body)

    def to_bytes(self, body: bytes) -> bytes:
        """`body`, made of the file's own text and accepted text, in the file's format."""
        if self.format.codec == "utf-8":
            return self.format.bom + body
        texts = (block.text for block in self.lines(body).windows(1))
        return joined(chain([self.format.bom], codecs.iterencode(texts, self.format.codec, self._errors)))


UNKNOWN_ENCODING = (
    "The file is not UTF-8 and its encoding is unknown, so non-ASCII text could damage it. "
    "Give `encoding` (such as cp1252), or use only ASCII."
)


def is_utf8(data: bytes) -> bool:
    try:
        for _ in decoded(data, "utf-8", "strict"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def encode_new(text: str, form: Format) -> bytes:
    try:
        return text.encode(form.codec)
    except UnicodeEncodeError as error:
        char = text[error.start]
        what = (
            "a lone surrogate, which is not a character" if _SURROGATE.match(char) else f"not in {form.codec}"
        )
        raise ToolError(f"The new text holds U+{ord(char):04X}, {what}.") from None
