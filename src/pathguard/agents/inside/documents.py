"""An agent's JSON and TOML files as trees, and routes in them."""

import json
import re
from collections.abc import Callable, Iterator
from typing import TypeAlias

Value: TypeAlias = "Document | list[Value] | str | float | bool | None"
Document: TypeAlias = dict[str, Value]

_DEEPEST = 100


class Malformed(ValueError):
    """It says nothing of the place, since a parser's message may quote a credential."""


def parse(path: str, data: bytes) -> Document:
    try:
        text = data.decode("utf-8-sig")
        if path.endswith(".toml"):
            import tomllib

            found: object = tomllib.loads(text)
        else:
            found = _parse_json(text) if text.strip() else {}
    except (ValueError, RecursionError):
        raise Malformed from None
    if not isinstance(found, dict):
        raise Malformed
    _require_shallow(found, _DEEPEST)
    return found


def _require_shallow(value: object, levels: int) -> None:
    """So that no walk over a file that the agent wrote runs out of stack."""
    if isinstance(value, dict | list):
        if not levels:
            raise Malformed
        for each in value.values() if isinstance(value, dict) else value:
            _require_shallow(each, levels - 1)


def _parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:  # the parser for comments is a hundred times slower, and these files can be large
        from pathguard.agents.setup import jsonc

        return jsonc.Document(text).root.value


def dump(path: str, document: Document) -> bytes:
    if path.endswith(".toml"):
        import tomlkit

        return tomlkit.dumps(document).encode()
    return json.dumps(document, indent=2).encode() + b"\n"


def get(document: Document, route: str) -> Value:
    value: Value = document
    for key in route.split(".") if route else ():
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(document: Document, route: str) -> str:
    return value if isinstance(value := get(document, route), str) else ""


def put(document: Document, route: str, value: Value) -> None:
    *way, last = route.split(".")
    for key in way:
        if not isinstance(inner := document.get(key), dict):
            inner = document[key] = {}
        document = inner
    document[last] = value


def joined(route: str, key: str) -> str:
    return f"{route}.{key}" if route else key


def leaves(document: Document, route: str = "") -> Iterator[tuple[str, Value]]:
    """All but tables, each with its route."""
    for key, value in document.items():
        if isinstance(value, dict):
            yield from leaves(value, joined(route, key))
        else:
            yield joined(route, key), value


def without(document: Document, is_left_out: Callable[[str], object], route: str = "") -> Document:
    return {
        key: without(value, is_left_out, joined(route, key)) if isinstance(value, dict) else value
        for key, value in document.items()
        if not is_left_out(joined(route, key))
    }


def fill_in(document: Document, earlier: Document, routes: str, route: str = "") -> None:
    """Take those of the `routes` from `earlier` that `document` leaves unset or off."""
    for key, value in earlier.items():
        own = document.get(key)
        if isinstance(value, dict) and isinstance(own := {} if own is None else own, dict):
            fill_in(own, value, routes, joined(route, key))
            document.update({key: own} if own else {})
        elif not own and re.fullmatch(routes, joined(route, key)):
            document[key] = value
