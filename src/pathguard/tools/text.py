"""Files as text, such that encoding the text again gives the very same bytes.

In every tool a line ends at "\\n", and nowhere else. A last line needs no "\\n".
"""

import codecs
import re
from typing import NamedTuple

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
    """A whole file. Bytes that are not UTF-8 are kept in `text` as surrogates, so they survive an edit."""

    def __init__(self, data: bytes, encoding: str | None = None) -> None:
        self.format = sniff(data, encoding)
        if self.format.is_binary(data):
            raise ToolError(
                "It holds NUL bytes, so it is not text. For UTF-16 without a BOM, give `encoding`."
            )
        body = data.removeprefix(self.format.bom)
        self._errors = "surrogatepass" if self.format.is_wide else "surrogateescape"
        try:
            self.text = body.decode(self.format.codec, self._errors)
            is_faithful = self.format.codec == "utf-8" or self._encode(self.text) == body
        except UnicodeError:
            is_faithful = False
        if not is_faithful:
            raise ToolError(
                f"It is not valid {self.format.codec}, or would not keep its bytes in that encoding."
            )
        self._is_legacy = encoding is None and not self.format.bom and not is_utf8(body)

    def accept(self, new_text: str) -> None:
        """Refuse text from a model that this file cannot faithfully take."""
        if self._is_legacy and not new_text.isascii() and not _SURROGATE.search(new_text):
            raise ToolError(UNKNOWN_ENCODING)
        encode_new(new_text, self.format)

    def to_bytes(self, text: str) -> bytes:
        """`text`, made of the file's own text and accepted text, in the file's format."""
        return self.format.bom + self._encode(text)

    def _encode(self, text: str) -> bytes:
        return text.encode(self.format.codec, self._errors)


UNKNOWN_ENCODING = (
    "The file is not UTF-8 and its encoding is unknown, so non-ASCII text could damage it. "
    "Give `encoding` (such as cp1252), or use only ASCII."
)


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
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
