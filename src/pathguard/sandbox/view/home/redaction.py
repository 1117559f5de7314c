"""Telling credentials from settings. No I/O.

The first defence is the table's allow-list of keys. This is the second, for the credentials that an allowed
value can hold: in an address, or among a command's arguments. It can only know them by their shape.
"""

import re

REMOVED = "REMOVED-BY-PATHGUARD"
_CREDENTIAL_KEY = (
    r"(?i)auth|token|pass(?!ive)|pwd|secret|credential|login|user-?name|api.?key|private|signing|cookie|header"
    r"|http-basic|client-cert|(^|[-_.:])(user|key|cert)(file)?($|[-_.])|(^|[-_.:])(otp|pat|servers)($|[-_.])"
    r"|^bundle-.+--(com|org|io|net|dev)$"
)
_IN_ARGUMENTS = (
    r"(?i)(token|secret|passw(or)?d|passphrase|[-_.]pass|pwd|[-_.]pat|(api|access|private)[-_]?key|authorization"
    r"|[-_.]auth|header)\w*[\"']?(\s*[=:]\s*|(?<=[a-z]) +(?![-|;&]))[\"']?[^\s$\"']"
    r"|\bbearer +[^\s$]|\bsshpass\b|(\s-u|--user)[= ]?[\"']?[^\s:]+:\S|\b(mysql\w*|login)\b.* -p ?\S"
)
_TOKEN = (
    r"(?<![A-Za-z0-9])(?:(?:gh[pousr]_|github_pat_|gl[a-z]{2,4}-|npm_|pypi-|xox[a-z]-|sk-|hf_|AKIA|eyJ)[\w.-]{16,}"
    r"|(?<!/store/)(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{24,})"
)
_ADDRESS = r"(?P<scheme>[A-Za-z][\w+.-]*://)(?P<rest>(?:(?![,|][\w+]+://)\S)+)"
# Registries that take the token as a folder's name.
_TOKEN_IN_PATH = (
    r"(?i)(/(?:t|auth|priv|token)/|(?:dl\.cloudsmith\.io|dl\.fontawesome\.com|-proxy\.fury\.io|repo\.fury\.io)/)"
    r"(?!public/|basic/)[^/]+(?=/)"
)


def is_credential_key(key: str) -> bool:
    return re.search(_CREDENTIAL_KEY, key) is not None


def surely_names_credential(key: str) -> bool:
    """For the keys that a wildcard allows."""
    return re.search(r"(?i)(token|passw(or)?d|passphrase|secret|api.?key)$", key) is not None


def holds_credential(text: str) -> bool:
    """Of text whose addresses have been cleaned."""
    if re.fullmatch(r"~?/[^\s=]*", text):
        return False
    return any(re.search(shape, re.sub(_ADDRESS, "", text)) for shape in (_IN_ARGUMENTS, _TOKEN))


def clean_addresses(text: str) -> str:
    return re.sub(_ADDRESS, _clean_address, text)


def _clean_address(match: re.Match[str]) -> str:
    scheme, rest = match["scheme"], match["rest"]
    if scheme.endswith("file://"):
        return match[0]
    address = rest.rstrip("\"');")
    ending = rest[len(address) :]
    # A password may hold anything. Only in a scope, such as /@name, is an @ not the end of one.
    if login := re.match(r"(?:[^/:]*:(?![0-9]+/)(?![0-9a-f:]*\]).*|[^/]*)@", address):
        user = login[0].partition(":")[0].rstrip("@") + "@" if "ssh" in scheme else ""
        address = user + address[login.end() :]
    address = re.sub(r"[?#].*", "", address)
    host, slash, path = re.sub(_TOKEN_IN_PATH, rf"\1{REMOVED}", address).partition("/")
    return scheme + host + slash + re.sub(_TOKEN, REMOVED, path) + ending
