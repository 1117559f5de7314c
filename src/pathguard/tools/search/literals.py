"""Text that every match of a regular expression must contain.

Only plain syntax is understood. Anything else gives no answer, which is slower and never wrong.
"""

import re
from collections.abc import Iterator

_MAX_ALTERNATIVES = 32
_MAX_NESTING = 32
_TOKEN = re.compile(
    r"""(?P<optional> (?: [*?] | \{ (?:0+ | 0*,[0-9]*) \} ) [?+]? )
    | (?P<repeated> (?: \+ | \{ [0-9]+ (?:,[0-9]*)? \} ) [?+]? )
    | (?P<lookaround> \(\?<?[=!] )
    | (?P<group> \( (?: \?[:>] | \?P?<\w+> | (?![?*]) ) )
    | (?P<close> \) )
    | (?P<bar> \| )
    | (?P<other> [.^$] | \\[wWsSdDbBAZtr] | \\[pP]\{\w+\} | \{(?!.*\})
        | \[ \^?+ \]?+ (?: \\[^pPN] | \[:[a-z]+:\] | [^\[\]\\] )*+ \] )
    | (?P<character> \\[ -/:-@\[-`{-~] | [^\\\[({] )
    | (?P<unknown> . )""",
    re.VERBOSE | re.DOTALL,
)


class _NotUnderstood(Exception):
    pass


def required_literals(pattern: str, *, ascii_only: bool) -> list[str]:
    """Every match of the valid `pattern` holds at least one of these. Empty if nothing is known."""
    try:
        return _alternatives(_TOKEN.finditer(pattern), ascii_only, 0)
    except _NotUnderstood:
        return []


def _alternatives(tokens: Iterator[re.Match[str]], ascii_only: bool, nesting: int) -> list[str]:
    """Consume one group. Each item of a branch is a character, or what a part requires."""
    if nesting > _MAX_NESTING:
        raise _NotUnderstood
    branches: list[list[str | list[str]]] = [[]]
    for token in tokens:
        kind, items, character = token.lastgroup, branches[-1], token[0][-1]
        if kind == "close":
            break
        if kind == "bar":
            branches.append([])
        elif kind == "character":
            is_usable = character.isascii() or (character.isprintable() and not ascii_only)
            items.append(character if is_usable else [])
        elif kind == "other":
            items.append([])
        elif kind in ("group", "lookaround"):
            inner = _alternatives(tokens, ascii_only, nesting + 1)
            items.append(inner if kind == "group" else [])
        elif kind == "optional" and items:
            items[-1] = []
        elif kind == "repeated" and items:
            items.append([])
        else:
            raise _NotUnderstood
    required = [_most_telling(items) for items in branches]
    literals = sorted({literal for choice in required for literal in choice})
    return literals if all(required) and len(literals) <= _MAX_ALTERNATIVES else []


def _most_telling(items: list[str | list[str]]) -> list[str]:
    choices, run = [], ""
    for item in items:
        if isinstance(item, str):
            run += item
        else:
            choices += [[run], item]
            run = ""
    usable = [choice for choice in [*choices, [run]] if choice and all(choice)]
    return max(usable, key=lambda choice: (min(map(len, choice)), -len(choice)), default=[])
