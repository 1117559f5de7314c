"""Checking a model's arguments against a tool's schema.

Hand-written for the few keywords that the table uses: models send "10" for 10 and null for "not given",
and a validator that only says no would cost them a turn each time.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from pathguard.policy.values import nearest
from pathguard.tools.results import ToolError

MAX_STRING_CHARS = 64 * 1024 * 1024
MAX_ITEMS = 1000
_KINDS = {"string": str, "integer": int, "boolean": bool, "array": list, "object": Mapping}
_WORDS = {"string": "a string", "integer": "a whole number", "boolean": "true or false"}


def keywords(schema: dict[str, Any], arguments: object, notes: list[str]) -> dict[str, Any]:
    """The arguments as a tool's function takes them. What was ignored goes in `notes`."""
    checked: dict[str, Any] = _check(schema, {} if arguments is None else arguments, "", notes)
    return checked


def _check(schema: dict[str, Any], value: Any, where: str, notes: list[str]) -> Any:
    kind = schema["type"]
    value = _coerce(schema, value)
    is_right_kind = isinstance(value, _KINDS[kind]) and isinstance(value, bool) == (kind == "boolean")
    if not is_right_kind:
        raise _invalid(where, f"must be {_WORDS.get(kind, 'an ' + kind)}, not {_brief(value)}")
    if "enum" in schema and value not in schema["enum"]:
        raise _invalid(where, f"must be one of {', '.join(schema['enum'])}, not {_brief(value)}")
    if kind == "string" and len(value) > MAX_STRING_CHARS:
        raise _invalid(where, f"is longer than {MAX_STRING_CHARS:,} characters")
    if kind == "integer":
        _check_range(value, schema["minimum"], schema.get("maximum", 2**53), where, "be {}")
    if kind == "array":
        _check_range(
            len(value), schema.get("minItems", 0), schema.get("maxItems", MAX_ITEMS), where, "have {} items"
        )
        return [_check(schema["items"], item, f"{where}[{index}]", notes) for index, item in enumerate(value)]
    return _check_object(schema, value, where, notes) if kind == "object" else value


def _coerce(schema: dict[str, Any], value: object) -> object:
    """Accept another spelling of a value only where it can mean one thing."""
    kind = schema["type"]
    if isinstance(value, str) and kind != "string":
        try:
            parsed = json.loads(value)
        except (ValueError, RecursionError):
            parsed = None
        value = parsed if isinstance(parsed, _KINDS[kind]) else value
    if kind == "array" and isinstance(value, tuple | str | Mapping):
        return list(value) if isinstance(value, tuple) else [value]
    return int(value) if kind == "integer" and isinstance(value, float) and value.is_integer() else value


def _check_range(number: int, least: int, most: int, where: str, demand: str) -> None:
    if not least <= number <= most:
        bound = f"at least {least:,}" if number < least else f"at most {most:,}"
        raise _invalid(where, f"must {demand.format(bound)}")


def _check_object(
    schema: dict[str, Any], value: Mapping[object, object], where: str, notes: list[str]
) -> Any:
    known = schema["properties"]
    prefix = f"{where}." if where else ""
    given = {key: item for key, item in value.items() if item is not None}
    unknown = [key for key in given if key not in known]
    for key in schema["required"]:
        if key not in given:
            instead = f" (found {', '.join(map(_brief, unknown[:5]))})" if unknown else ""
            raise _invalid(prefix + key, f"is required{instead}")
    for key in unknown:
        # Ignoring a misspelt dryRun would make the very change that it was meant to hold back.
        if twin := next((name for name in known if _letters(name) == _letters(str(key))), None):
            raise _invalid(f"{prefix}{key}", f"is spelt `{twin}`")
        if len(notes) < 5:
            hint = f" The nearest is `{nearest(str(key)[:80], known)}`." if known else ""
            notes.append(f"The unknown argument {_brief(key)} was ignored.{hint}")
    return {
        re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), key): _check(
            kind, given[key], prefix + key, notes
        )
        for key, kind in known.items()
        if key in given
    }


def _letters(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _brief(value: object) -> str:
    if isinstance(value, str):
        return ascii(value[:80])
    if value is None or isinstance(value, bool | float):
        return json.dumps(value)
    kinds: dict[type, str] = {int: "a number", list: "an array", dict: "an object"}
    return kinds.get(type(value), type(value).__name__)


def _invalid(where: str, problem: str) -> ToolError:
    return ToolError(f"Invalid arguments: {f'`{where}`' if where else 'they'} {problem}.")
