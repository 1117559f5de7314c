"""Changing a text's encoding a piece at a time, since as one string it can take four times its size."""

import codecs
from collections.abc import Iterable, Iterator
from io import BytesIO

_PIECE_BYTES = 1 << 16


def decoded(data: bytes | memoryview, codec: str, errors: str) -> Iterator[str]:
    pieces = (bytes(data[at : at + _PIECE_BYTES]) for at in range(0, len(data), _PIECE_BYTES))
    return codecs.iterdecode(pieces, codec, errors)


def to_utf8(data: bytes | memoryview, codec: str, errors: str) -> bytes:
    """A surrogate that `errors` lets through is kept, as by "surrogatepass"."""
    return joined(text.encode(errors="surrogatepass") for text in decoded(data, codec, errors))


def joined(pieces: Iterable[bytes]) -> bytes:
    """Unlike `bytes.join`, it does not hold all the pieces as well as the result."""
    whole = BytesIO()
    whole.writelines(pieces)
    return whole.getvalue()
