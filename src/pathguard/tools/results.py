"""What a tool gives back."""

from dataclasses import dataclass

# About 25,000 tokens, which is where clients start to refuse a reply.
MAX_REPLY_CHARS = 100_000


@dataclass(frozen=True)
class Media:
    data: bytes
    mime_type: str
    uri: str


@dataclass(frozen=True)
class ToolResult:
    """`text` is the whole answer, or what went wrong and what to do. Only `read_media_file` sets `media`."""

    text: str
    is_error: bool = False
    media: Media | None = None


class ToolError(Exception):
    """A call cannot be carried out. The message is for the model, and says what it can do about that."""


def bounded(text: str) -> str:
    """The backstop behind each tool's own cap. The end is kept, since the notes are there."""
    if len(text) <= MAX_REPLY_CHARS:
        return text
    start, end = text[: MAX_REPLY_CHARS - 3100], text[-3000:]
    return (
        f"{start}\n[{len(text) - len(start) - len(end):,} characters are cut here to fit the reply.]\n{end}"
    )


def noted(text: str, *notes: str) -> str:
    """`text`, then each note about what was cut or skipped, in brackets on a line of its own."""
    if not notes:
        return text
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    return text + gap + "\n".join(f"[{note}]" for note in notes)
