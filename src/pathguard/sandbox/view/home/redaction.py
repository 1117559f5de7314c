"""Telling credentials from settings. No I/O.

The first defence is the table's allow-list of keys. This is the second, for the credentials that an allowed
value can hold: in an address, or among a command's arguments. It can only know them by their shape.
"""

import re
from collections.abc import Callable

REMOVED = "REMOVED-BY-PATHGUARD"
_CREDENTIAL_KEY = (
    r"(?i)auth(?!or(?!iz))|token|pass(?!ive)|pwd|secret|credential|login|user-?name|api.?key|private|signing|cookie"
    r"|header|http-basic|client-cert|(^|[-_.:])((user|key|cert)(file)?|otp|pat|pw|servers)($|[-_.])"
    r"|^bundle-.+--(com|org|io|net|dev)$"
)
_WORD = r"(token|secret|passw(or)?d|passphrase|(api|access|private)[-_]?key|[-_.](pass|pwd|pat|auth))"
_IN_ARGUMENTS = rf"""(?xi)
    ({_WORD}(_\w+)? | authorization | extraheader) ["']? \s* [=:] \s* ["']? [^\s$"']
  | (^|\s) (?=-)[\w-]*{_WORD} \ + ["']? [^\s$"'|;&-]
  | \bbearer\ +[^\s$] | \bsshpass\b | (\s-u|--user)[=\ ]?["']?[^\s:$]+: | \b(mysql\w*|login)\b.*\ -p\ ?\S
  | \bopenssl\b.*\ -k\ +[^\s$]
"""
_PREFIXED_TOKEN = (
    r"(?:gh[pousr]_|npm_|hf_|sk-|AKIA)[A-Za-z0-9]{16,}"
    r"|(?:github_pat_|gl(?:pat|dt|ptt)-|pypi-AgE|xox[a-z]-|sk-(?:ant|proj)-|eyJ)[\w.-]{16,}"
)
_RANDOM_WORD = r"(?<!/store/)(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{24,}"
_TOKEN = rf"(?<![A-Za-z0-9])(?:{_PREFIXED_TOKEN}|{_RANDOM_WORD})"
# A commit's name, and that of git's empty tree.
_OBJECT_NAME = (
    r"(?i)(commit|rev\w*|sha\w*|hash|version)=[0-9a-f]{40}\b|4b825dc642cb6eb9a060e54bf8d69288fbee4904"
)
_ADDRESS = r"(?P<scheme>[A-Za-z][\w+.-]*://)(?P<rest>(?:(?![,|][\w+]+://)\S)+)"
# A password may hold anything, but a comma more often starts a list's next address. /@name is a scope.
_LOGIN = r"[^/:]*:(?![0-9]+/)(?![0-9a-f:]*\])(?:[^,|]*@|.*@)|[^/]*@"
_LOGIN_WITHOUT_A_SCHEME = r"(?<![\w/:@.%+-])[\w.%+-]+:[^\s/,|]+@(?=[\w.-]+\.[a-z]{2}|\d+(\.\d+){3}|localhost)"
# Registries that take the token as a folder's name.
_TOKEN_IN_PATH = (
    r"(?i)(/(?:t|auth|priv|token)/(?=[^/]{16})"
    r"|(?:dl\.cloudsmith\.io|dl\.fontawesome\.com|-proxy\.fury\.io|repo\.fury\.io)/(?!public/|basic/))[^/]+(?=/)"
)


def is_credential_key(key: str) -> bool:
    return re.search(_CREDENTIAL_KEY, key) is not None


def surely_names_credential(key: str) -> bool:
    """For the keys that a wildcard allows."""
    return re.search(r"(?i)(token|pass(w(or)?d|phrase)?|secret|api.?key)$", key) is not None


def holds_credential(text: str) -> bool:
    """Of text whose addresses have been cleaned."""
    if re.fullmatch(r"~?/[^\s=]*", text):
        # A file may have any name. With two slashes it is npm's key for a registry.
        return text.startswith("//") and with_tokens_replaced(text, lambda _: "") != text
    rest = re.sub(_OBJECT_NAME, "", re.sub(_ADDRESS, "", text))
    return any(re.search(shape, rest) for shape in (_IN_ARGUMENTS, _TOKEN))


def is_clean(text: str) -> bool:
    """It holds no credential, in an address or outside one."""
    return clean_addresses(text) == text and not holds_credential(text)


def with_tokens_replaced(text: str, replace: Callable[[str], str]) -> str:
    """Those that a well-known prefix gives away."""
    return re.sub(rf"(?<![A-Za-z0-9])(?:{_PREFIXED_TOKEN})", lambda match: replace(match[0]), text)


def without_credentials(options: str) -> str:
    """A list of options, such as the JVM's, less those that hold one."""
    if not holds_credential(options):
        return options
    kept: list[str] = []
    for word in re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", options):
        if holds_credential(" " + word):
            continue
        if kept and holds_credential(f" {kept[-1]} {word}"):
            kept.pop()
        else:
            kept.append(word)
    return "" if holds_credential(rest := " ".join(kept)) else rest


def clean_addresses(text: str, *, is_script: bool = False) -> str:
    """In a script, `?`, `#` and `$` are mostly the shell's or a web page's."""
    cleaned = re.sub(_ADDRESS, lambda match: _clean_address(match, is_script), text)
    return cleaned if is_script and "$" in text else re.sub(_LOGIN_WITHOUT_A_SCHEME, "", cleaned)


def _clean_address(match: re.Match[str], is_script: bool) -> str:
    scheme, rest = match["scheme"], match["rest"]
    if scheme.endswith("file://"):
        return match[0]
    address = rest.rstrip("\"');")
    ending = rest[len(address) :]
    login = re.match(_LOGIN, address)
    if login and not (is_script and re.fullmatch(r"([\w-]+:)?\$\{?\w+\}?@", login[0])):
        user = login[0].partition(":")[0].rstrip("@")
        address = f"{user}@" * ("ssh" in scheme or user == "git") + address[login.end() :]
    # A mirror's address may hold that of its source.
    address = re.sub(r"(?<=://)[^/$]*@" if is_script else r"(?<=://)[^/]*@", "", address)
    if not is_script or re.search(rf"(?i)[?&#]\w*({_WORD}|key|sig)=[^$]", address):
        address = re.sub(r"[?#].*", "", address)
    host, slash, path = re.sub(_TOKEN_IN_PATH, rf"\1{REMOVED}", address).partition("/")
    start = with_tokens_replaced(scheme + host, lambda _: REMOVED)  # a random word may well be a host's label
    return start + slash + re.sub(_TOKEN, REMOVED, path) + ending
