"""Reading a patch in either format."""

from pathguard.tools.editing.model import FilePatch, PatchError
from pathguard.tools.editing.unified import parse_unified, starts_file
from pathguard.tools.editing.v4a import BEGIN, OPERATIONS, parse_v4a

__all__ = ["FilePatch", "PatchError", "parse_patch"]


def parse_patch(text: str) -> list[FilePatch]:
    """What to do to each file, in order. Text around the patch, such as a fence or a heredoc, is skipped."""
    lines = text.removeprefix("\ufeff").removesuffix("\n").split("\n")
    for index, line in enumerate(lines):
        is_v4a = line.strip() == BEGIN
        if is_v4a or starts_file(lines, index):
            # A CR on a header is from how the patch was saved. On other lines alone, it is the file's.
            if line.endswith("\r"):
                lines = [each.removesuffix("\r") for each in lines]
            return parse_v4a(lines, index) if is_v4a else parse_unified(lines, index)
        if line.startswith(OPERATIONS):
            raise PatchError(index, f"{BEGIN!r} must come before this.", line)
    raise PatchError(
        0, f"No file is named. Start with {BEGIN!r}, or with '--- a/PATH' and '+++ b/PATH'.", lines[0]
    )
