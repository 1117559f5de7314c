"""`directory_tree`: JSON, filled in level by level until the reply is full."""

import json
import stat
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple

from pathguard.guard import listing
from pathguard.guard.ignoring import Hidden
from pathguard.guard.tree import Folder
from pathguard.tools.context import Call
from pathguard.tools.results import MAX_REPLY_CHARS
from pathguard.tools.search.wildcards import Selection
from pathguard.tools.spelling import shown

Node = dict[str, Any]

_TYPES = {stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}
_DENIED = "denied by the policy"
_GIT = "git's data; give its path to see it"
_IGNORED = "ignored; give its path or includeIgnored"
_TOO_DEEP = "past depth; give its path to see it"
_NO_ROOM = "no room; give its path to see it"
_LONGEST_REASON = max(_DENIED, _GIT, _IGNORED, _TOO_DEEP, _NO_ROOM, key=len)
_ROOM = MAX_REPLY_CHARS - 500  # the rest is for the entry that ends a cut top level
_MOST_ENTRIES = _ROOM // len('{"name":"","type":"file"}')


class _Unopened(NamedTuple):
    node: Node
    path: str
    excluded: Selection
    hidden: Hidden | None


class _Listing(NamedTuple):
    children: list[Node]
    unopened: list[_Unopened]
    total: int  # more than there are children, if they could never all fit


def directory_tree(
    call: Call,
    *,
    path: str,
    exclude_patterns: Sequence[str] = (),
    depth: int | None = None,
    include_ignored: bool = False,
) -> str:
    # As in the reference server, a pattern without a star applies at any depth.
    excluded = Selection.of(text if "*" in text else f"**/{text}" for text in exclude_patterns)
    with closing(listing.folders(call.gate, path, lambda error: None)) as folders:
        folder = next(folders)
        hidden = None if include_ignored else Hidden.above(call.gate, folder.place.path)
        top = _list(folder, excluded, hidden)
    room = _ROOM
    for index, node in enumerate(top.children):
        room -= _size(node, 1)
        if room < 0:
            rest = f"{top.total - index:,} more entries; page through them with list_directory"
            return _json([*top.children[:index], {"name": "...", "type": "omitted", "omitted": rest}])
    unopened, level = top.unopened, 1
    while unopened and level != depth:
        level += 1
        unopened, room = _open_level(call, unopened, level, room)
    for parent in unopened:
        parent.node["omitted"] = _TOO_DEEP
    return _json(top.children)


def _open_level(call: Call, parents: list[_Unopened], level: int, room: int) -> tuple[list[_Unopened], int]:
    """Fill in as many of `parents` as fit. Returns the next level's folders, and the room that is left."""
    listed = []
    for parent in parents:
        call.checkpoint()
        try:
            with closing(listing.folders(call.gate, parent.path, lambda error: None)) as folders:
                found = _list(next(folders), parent.excluded, parent.hidden)
        except OSError as error:
            parent.node["omitted"] = f"unreadable: {error.strerror}"[: len(_LONGEST_REASON)]
            continue
        size = sum(_size(child, level) for child in found.children)
        if size <= room:
            listed.append((size, parent.node, found))
    unopened = []
    # Smallest first, so that one crowded folder does not push out all its neighbours.
    for size, node, found in sorted(listed, key=lambda item: item[0]):
        if size <= room:
            room -= size
            node["children"] = found.children
            del node["omitted"]
            unopened += found.unopened
    return unopened, room


def _list(folder: Folder, excluded: Selection, hidden: Hidden | None) -> _Listing:
    hidden = hidden.entering(folder) if hidden else None
    left_out = excluded.matches(folder)
    entries = sorted(entry for entry in folder.entries() if entry[0] not in left_out)
    found = _Listing([], [], len(entries))
    for name, kind in entries[:_MOST_ENTRIES]:
        node: Node = {"name": shown(name), "type": _TYPES.get(kind, "file")}
        found.children.append(node)
        if kind != stat.S_IFDIR:
            continue
        node["children"] = []
        place = folder.place.child(name, True)
        if place.denied:
            node["omitted"] = _DENIED
        elif name == ".git":
            node["omitted"] = _GIT
        elif hidden and hidden.includes(folder.place.path, name, is_folder=True):
            node["omitted"] = _IGNORED
        else:
            node["omitted"] = _NO_ROOM  # until it is opened
            found.unopened.append(_Unopened(node, place.path, excluded.below(name), hidden))
    return found


def _size(node: Node, level: int) -> int:
    """The most characters that `node` takes without its children, whatever becomes of it."""
    fields = node | {"omitted": _LONGEST_REASON} if "omitted" in node else node
    lines = len(fields) + 2
    return len(json.dumps(fields, ensure_ascii=False)) + lines * 4 * level


def _json(nodes: list[Node]) -> str:
    return json.dumps(nodes, indent=2, ensure_ascii=False)
