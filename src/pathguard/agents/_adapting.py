"""What the framework adapters have in common."""

from collections.abc import Mapping

from pathguard.sandbox.completed import Completed
from pathguard.tools.results import Media, ToolResult, noted

# What every provider takes in a tool's result. Another kind would fail the whole request.
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def missing_extra(extra: str, error: ImportError) -> ImportError:
    return ImportError(f"{error}. This adapter needs: pip install 'pathguard[{extra}]'", name=error.name)


def text_and_image(result: ToolResult) -> tuple[str, Media | None]:
    if result.media is None or result.media.mime_type in _IMAGE_TYPES:
        return result.text, result.media
    return noted(result.text, "Only PNG, JPEG, GIF and WebP images can be shown."), None


def reworded(message: str, words: Mapping[str, str]) -> str:
    """An error in the terms of another tool. Only its first line, since the rest may quote a file."""
    first, newline, rest = message.partition("\n")
    for ours, theirs in words.items():
        first = first.replace(ours, theirs)
    return first + newline + rest


def exit_code(completed: Completed) -> int:
    """As a shell reports it."""
    return completed.returncode if completed.returncode >= 0 else 128 - completed.returncode


def explained(output: bytes, completed: Completed) -> str:
    """A command's output, then the reason for each refusal that it met."""
    return noted(output.decode(errors="replace"), *(verdict.message for verdict in completed.denials))
