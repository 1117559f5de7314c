"""What the Landlock backend never enforces, and the short form of a command's `unenforced`."""

from collections.abc import Sequence

NEW_SECRETS = "a denied file that appears during the command is not hidden"
OPEN_PORTS = "the host's programs can reach a command's ports"
NO_UDP = "UDP does not work"
VISIBLE_HOST = "names and metadata outside the roots, and the host's processes, can be seen"
NO_TMP = "/tmp is closed: use $TMPDIR"
DEVICE_IOCTLS = "a device inside a root takes ioctls (before Linux 6.10)"
_USUAL = (NEW_SECRETS, OPEN_PORTS, NO_UDP, VISIBLE_HOST, NO_TMP, DEVICE_IOCTLS)


def in_brief(unenforced: Sequence[str]) -> str:
    """For a line that comes with every command, where the usual gaps would drown one that is news."""
    unusual = [gap for gap in unenforced if gap not in _USUAL]
    if len(unusual) < len(unenforced):
        unusual.insert(1, "`pathguard doctor` lists its usual gaps")  # the first names the backend
    return "; ".join(unusual)
