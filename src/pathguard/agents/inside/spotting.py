"""Telling a credential in an agent's settings, by its name or its shape. A best effort."""

import os
import re
from collections.abc import Callable

from pathguard.sandbox.view.home import redaction

_NAMING_ONE = r"(?i)(^|[-_])(key|pat|auth|authorization|cookie|auth_content)$"
_OF_VARIABLES_OR_HEADERS = r"(.*\.)?(env|environment|set|headers|http_headers)\.[^.]+"
_OF_COMMANDS_OR_ADDRESSES = (
    r"(?i)(^|\.)(command|args|notify|env|environment|permissions?|allowedTools|\w*url)\b"
)
_IN_A_LOGIN = ("key", "access", "refresh")
_SCHEME = r"(?:(?:bearer|basic|token)[ ]+)?"
# Never a reference, a substitution, a path or a pattern.
_VALUE = r"""(?!\w+://)[^\s$`{/~*"'&@-][^\s"'&@;)}]"""
_LABELLED = rf"""(?xi)
    (://[^/:@\s]*:)            ([^\s$@/][^\s@/]*) (?=@)
  | (://)                     ([^\s$:@/]{{16,}}) (?=[:@])
  | ((?:password|passwd|pwd)  ["']? \ ?(?:=|:-?)\ ? ["']?)  ({_VALUE}+)
  | ((?:key|token|secret|authorization|[-_]pat|[-_]auth) ["']? \ ?(?:=|:-?)\ ? ["']? {_SCHEME})
                              ({_VALUE}{{7,}})
  | (--[\w-]*(?:key|token|secret|password)\ +["']? | \bbearer\ +) ({_VALUE}{{7,}})
"""
_RANDOM_FOLDER = r"(?<=/)(?=[\w=-]*[0-9])(?=[\w=-]*[A-Za-z])[\w=-]{24,}"


def is_credential(name: str, value: str) -> bool:
    """For a variable, a header or a flag. A number, a switch, an address or a file's path is none."""
    is_a_path = value.startswith(("/", "~/")) and os.path.lexists(os.path.expanduser(value))
    if is_a_path or re.fullmatch(r"(?i)\d{0,7}|true|false|\w+://\S*", value):
        return False
    is_named = redaction.surely_names_credential(name) or (re.search(_NAMING_ONE, name) and len(value) >= 8)
    return bool(is_named) or (not re.search(r"\s", value) and redaction.holds_credential(value))


def is_credential_at(route: str, value: str, *, in_login: bool) -> bool:
    """A list's item has the flag before it at the end of its route."""
    key = route.rpartition(".")[2]
    if re.fullmatch(_OF_VARIABLES_OR_HEADERS, route):
        return is_credential(key, value)
    if "--" in key:
        return is_credential(key, value) and not value.startswith("-")
    return redaction.surely_names_credential(key) or (in_login and key in _IN_A_LOGIN)


def split_scheme(value: str) -> tuple[str, str]:
    scheme = re.match(_SCHEME, value, re.IGNORECASE)
    assert scheme
    return scheme[0], value[scheme.end() :]


def replaced_in(route: str, text: str, replace: Callable[[str], str]) -> str:
    """With `replace` applied to each credential among other text. In prose, only to a well-known token."""

    def after_label(match: re.Match[str]) -> str:
        label, value = filter(None, match.groups())
        return label + replace(value)

    def in_path(url: re.Match[str]) -> str:
        return url[1] + re.sub(_RANDOM_FOLDER, lambda folder: replace(folder[0]), url[2])

    if re.search(_OF_COMMANDS_OR_ADDRESSES, route):
        text = re.sub(_LABELLED, after_label, text)
        if not re.search(r"(?i)(base_?url|endpoint)$", route):  # a gateway's has an account's number
            text = re.sub(r"(https?://[^/\s]+)(/[^\s?#@]*)(?![^\s?#])", in_path, text)
    return redaction.with_tokens_replaced(text, replace)
