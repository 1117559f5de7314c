"""Host rules, and the one spelling of a host that they are compared in."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address
from socket import inet_aton
from typing import NamedTuple

from pathguard.base.display import quoted

EVERY_PUBLIC_HOST = "*"
DEFAULT_PORTS = (80, 443)
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
# Only hosts that the service itself runs. Go's proxy sends large modules from storage.googleapis.com, and
# GitHub takes LFS uploads at an S3 name. Those are left out: whoever owns a bucket there could be sent data.
PRESETS = {
    "@pypi": ("pypi.org", "files.pythonhosted.org"),
    "@npm": ("registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com"),
    "@crates": ("crates.io", "index.crates.io", "static.crates.io"),
    "@go": ("proxy.golang.org", "sum.golang.org"),
    "@github": (
        "github.com",
        "api.github.com",
        "codeload.github.com",
        "uploads.github.com",
        "*.githubusercontent.com",
    ),
}
_URL_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}
_LONGEST_NAME = 253


class HostError(ValueError):
    """A host, or a rule for one, is malformed."""


class Endpoint(NamedTuple):
    host: str  # canonical
    port: int

    def __str__(self) -> str:
        return f"{bracketed(self.host)}:{self.port}"

    @property
    def spellings(self) -> "list[Endpoint]":
        """The loopback has three."""
        return [
            Endpoint(host, self.port)
            for host in (LOOPBACK_NAMES if self.host in LOOPBACK_NAMES else [self.host])
        ]

    @property
    def rule(self) -> "HostRule":
        """The one that names nothing else."""
        return HostRule(self.host, (self.port,))

    def is_named_by(self, rules: "Iterable[HostRule]") -> bool:
        """Under any of its spellings."""
        spellings = self.spellings
        return any(rule.names(each) for rule in rules for each in spellings)


class HostRule(NamedTuple):
    host: str  # a canonical name or address, "*.name", or "*"
    ports: tuple[int, ...]

    def names(self, endpoint: Endpoint) -> bool:
        if endpoint.port not in self.ports:
            return False
        if self.host.startswith("*."):
            return endpoint.host.endswith(self.host[1:])
        return self.host in (endpoint.host, EVERY_PUBLIC_HOST)


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def address_of(host: str) -> IPv4Address | IPv6Address | None:
    """The address that a canonical host is, if it is not a name."""
    return ip_address(host) if ":" in host or host.rpartition(".")[2].isdecimal() else None


def canonical_host(text: str) -> str:
    """Lower-case ASCII with no final dot, or an address in its standard form."""
    if len(text) > 4 * _LONGEST_NAME:
        raise HostError("the name is too long")
    if ":" in text:
        return _canonical_ipv6(text)
    name = (text.lower() if text.isascii() else _to_ascii(text)).removesuffix(".")
    if len(name) > _LONGEST_NAME or not re.fullmatch(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*", name):
        raise HostError("it is not a host name")
    # Resolvers take 2130706433, 0x7f.1 and 0177.0.0.1 for addresses, so these are addresses here.
    if re.fullmatch(r"[0-9]+|0x[0-9a-f]*", name.rpartition(".")[2]):
        try:
            return str(IPv4Address(inet_aton(name)))
        except OSError:
            raise HostError("it is not a valid address") from None
    return name


def _canonical_ipv6(text: str) -> str:
    try:
        address = IPv6Address(text)
    except ValueError:
        raise HostError("it is not a valid address") from None
    if address.scope_id is not None:
        raise HostError("an address cannot name an interface")
    return str(address.ipv4_mapped or address)


def _to_ascii(name: str) -> str:
    import idna  # the standard library's codec is an older standard, which maps some names elsewhere

    try:
        return idna.encode(name, uts46=True).decode()
    except ValueError:
        raise HostError("it is not a valid international name") from None


def split_port(authority: str) -> tuple[str, int | None]:
    match = re.fullmatch(r"(?:\[([^\]]*:[^\]]*)\]|([^:\[\]]*))(?::([0-9]{1,5}))?", authority)
    if match is None:
        raise HostError("expected a host, then perhaps a colon and a port")
    if match[3] and not 0 < int(match[3]) < 65536:
        raise HostError("a port is a number from 1 to 65535")
    return match[1] or match[2], int(match[3]) if match[3] else None


def parse_endpoint(authority: str, default_port: int | None = None) -> Endpoint:
    host, port = split_port(authority)
    if (port := port or default_port) is None:
        raise HostError("it has no port")
    return Endpoint(canonical_host(host), port)


def endpoint_of(url: str) -> Endpoint | None:
    """Where an http or https URL leads. `//host/path` is taken for https."""
    match = re.match(r"(?ai:(?:[a-z][a-z0-9]*\+)?(https?):)?//(?:[^/?#]*@)?([^/?#\s]+)", url)
    try:
        return match and parse_endpoint(match[2], _URL_PORTS[(match[1] or "https").lower()])
    except HostError:
        return None


def parse_rules(entries: Iterable[str]) -> list[HostRule]:
    rules: list[HostRule] = []
    for entry in entries:
        try:
            rules += map(_parse_rule, _expand(entry.strip()))
        except HostError as error:
            forms = '"example.com", "*.example.com", "example.com:8443" or "@pypi"'
            cause = str(error) if str(error).endswith("?") else f"{error}."
            raise HostError(f"{quoted(_without_password(entry))}: {cause} Write it like {forms}") from None
    return rules


def _without_password(entry: str) -> str:
    """Hides all up to the last "@", since a password may hold any character."""
    return re.sub(r"(?s)^([A-Za-z][\w+.-]*://)?.+@", r"\1...@", entry.strip())


def _suggestion(entry: str) -> str:
    """Only a rule that would be taken, since anything else may be part of a password."""
    try:
        _parse_pattern(split_port(entry)[0])
    except HostError:
        return ""
    return f"; did you mean {quoted(entry)}?"


def _expand(entry: str) -> tuple[str, ...]:
    if not entry.startswith("@"):
        return (entry,)
    if entry.lower() not in PRESETS:
        raise HostError(f"there is no such preset; there are {', '.join(PRESETS)}")
    return PRESETS[entry.lower()]


def _parse_rule(entry: str) -> HostRule:
    ports: tuple[int, ...] = DEFAULT_PORTS
    if url := re.fullmatch(r"(?s)([A-Za-z][\w+.-]*)://(?:[^/?#]*@)?([^/?#]*)(.*)", entry):
        scheme, entry, rest = url[1].lower().rpartition("+")[2], url[2], url[3]
        if rest not in ("", "/"):  # taking it would grant more than it seems to
            raise HostError(f"a rule covers a whole host, not a path{_suggestion(entry)}")
        if scheme not in _URL_PORTS and split_port(entry)[1] is None:
            raise HostError(f"name the port, as in {quoted(entry + ':22')}")
        ports = (_URL_PORTS.get(scheme, 0),)
    elif "/" in entry:
        raise HostError(f"a rule names one host, not a path or a range{_suggestion(entry.split('/')[0])}")
    host, port = (entry, None) if entry.count(":") > 1 and "[" not in entry else split_port(entry)
    return HostRule(_parse_pattern(host), (port,) if port else ports)


def _parse_pattern(host: str) -> str:
    if host == EVERY_PUBLIC_HOST:
        return host
    if host.startswith("."):
        raise HostError(f"did you mean {quoted('*' + host)}?")
    if "*" in host.removeprefix("*."):
        raise HostError("* can stand only for the first labels of a name")
    name = canonical_host(host.removeprefix("*."))
    if not host.startswith("*."):
        return name
    if address_of(name):
        raise HostError("an address cannot have a wildcard")
    return f"*.{name}"
