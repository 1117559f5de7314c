"""Settings files as trees, and back. A copy is always written anew, so that no comment gets through."""

import re
from collections.abc import Callable
from io import BytesIO, StringIO, TextIOWrapper
from typing import TYPE_CHECKING, NamedTuple

from pathguard.sandbox.view.home.table import Format

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_MOST_VALUES = 100_000  # YAML's aliases can make a small file stand for a huge one
_IN_NO_PATH = "[\0\ud800-\udc7f\udd00-\udfff]"  # an escape can spell these


class Table(NamedTuple):
    """Keys keep their order, and may repeat."""

    entries: "list[tuple[str, Node]]"
    is_section: bool = False  # its name is then no part of its keys


Node = Table | list["Node"] | str | bool | int | float


class Malformed(ValueError):
    """It says nothing of the place, since a parser's message may quote a credential."""


def parse(format: Format, data: bytes) -> Table:
    text = TextIOWrapper(BytesIO(data), "utf-8-sig", "surrogateescape").read()
    if "\0" in text:
        raise Malformed
    try:
        return _CODECS[format].parse(text)
    except Exception:  # each library has errors of its own
        raise Malformed from None


def dump(format: Format, tree: Table) -> bytes:
    return _CODECS[format].dump(tree).encode("utf-8", "surrogateescape")


def _lines(text: str, comments: str) -> list[str]:
    return [line for line in map(str.strip, text.splitlines()) if line and line[0] not in comments]


def _parse_npmrc(text: str) -> Table:
    entries: list[tuple[str, Node]] = []
    section = ""
    for line in _lines(text, ";#"):
        if header := re.fullmatch(r"\[([^\]]*)\]", line):
            section = header[1] + "."
            continue
        key, has_value, value = map(str.strip, line.partition("="))
        quoted = re.match(r""""(?:\\.|[^"\\])*\\?"|'[^']*'""", value)
        value = quoted[0] if quoted else re.split(r"(?<!\\)[;#]", value)[0].strip()
        # Any other word alone is no switch, but may be a token. With a bracket, the copy could be a header.
        if (has_value or re.fullmatch(r"[a-z-]+", key)) and not (section + key).startswith("["):
            entries.append((section + key, value if has_value else True))
    return Table(entries)


def _parse_words(text: str) -> Table:
    found = [re.fullmatch(r"""("[^"]*"|[^\s=]+)[\s=]+(.*?)(?:\s+#.*)?""", line) for line in _lines(text, "#")]
    return Table([(match[1], match[2]) for match in map(_required, found)])


def _required(match: re.Match[str] | None) -> re.Match[str]:
    if match is None:
        raise Malformed
    return match


def _parse_properties(text: str) -> Table:
    joined = re.sub(r"(?m)^[ \t]*[#!].*|(?<!\\)\\\r?\n[ \t]*", "", text)
    found = [re.fullmatch(r"((?:\\.|[^\s=:\\])+)\s*[\s=:]\s*(.*)", line) for line in _lines(joined, "")]
    return Table([(match[1], match[2]) for match in map(_required, found)])


def _parse_versions(text: str) -> Table:
    lines = [line.partition("#")[0].strip() for line in _lines(text, "#")]
    if not all(
        re.fullmatch(r"[\w .:/@*+-]+", line) and re.search(r"\d|lts|system|latest|stable|node", line)
        for line in lines
    ):
        raise Malformed
    return Table([("", line) for line in lines])


def _dump_lines(separator: str) -> Callable[[Table], str]:
    def line(key: str, value: Node) -> str:
        return f"{key}{separator}{'true' if value is True else value}\n"

    return lambda tree: "".join(line(*entry) for entry in tree.entries)


def _parse_ini(text: str) -> Table:
    from configparser import RawConfigParser

    (parser := RawConfigParser(inline_comment_prefixes="#;")).read_string(text)
    return Table([(name, Table([*parser.items(name)], is_section=True)) for name in parser.sections()])


def _dump_ini(tree: Table) -> str:
    from configparser import RawConfigParser

    (parser := RawConfigParser()).read_dict(
        {name: dict(each.entries) for name, each in tree.entries if isinstance(each, Table)}
    )
    parser.write(text := StringIO())
    return text.getvalue()


def _from_document(document: object) -> Table:
    budget = iter(range(_MOST_VALUES))

    def convert(value: object) -> Node:
        next(budget)
        if isinstance(value, dict):
            return Table([(str(key), convert(each)) for key, each in value.items() if each is not None])
        if isinstance(value, list):
            return list(map(convert, value))
        if re.search(_IN_NO_PATH, str(value)):
            raise Malformed
        return value if isinstance(value, bool | int | float) else str(value)

    if not isinstance(tree := convert({} if document is None else document), Table):
        raise Malformed
    return tree


def _to_document(node: Node) -> object:
    if isinstance(node, Table):
        return {key: _to_document(value) for key, value in node.entries}
    return list(map(_to_document, node)) if isinstance(node, list) else node


def _parse_toml(text: str) -> Table:
    import tomllib

    return _from_document(tomllib.loads(text))


def _dump_toml(tree: Table) -> str:
    import tomlkit

    return tomlkit.dumps({key: _to_document(value) for key, value in tree.entries})


def _parse_yaml(text: str) -> Table:
    import yaml

    return _from_document(yaml.safe_load(text))


def _dump_yaml(tree: Table) -> str:
    import yaml

    if not tree.entries:
        return ""
    return yaml.safe_dump(_to_document(tree), sort_keys=False, explicit_start=True, width=1 << 30)


def _parse_xml(text: str) -> Table:
    from xml.etree.ElementTree import fromstring

    def convert(element: "Element") -> tuple[str, Node]:
        content = (
            Table(list(map(convert, element)), element is top) if len(element) or element is top else None
        )
        return element.tag.rpartition("}")[2], content or (element.text or "").strip()

    return Table([convert(top := fromstring(text.lstrip()))])


def _dump_xml(tree: Table) -> str:
    from html import escape

    def element(name: str, content: Node) -> str:
        return (
            f"<{name}>{_dump_xml(content) if isinstance(content, Table) else escape(str(content))}</{name}>\n"
        )

    return "".join(element(*entry) for entry in tree.entries)


class _Codec(NamedTuple):
    parse: Callable[[str], Table]
    dump: Callable[[Table], str]


_CODECS = {
    Format.NPMRC: _Codec(_parse_npmrc, _dump_lines("=")),
    Format.INI: _Codec(_parse_ini, _dump_ini),
    Format.TOML: _Codec(_parse_toml, _dump_toml),
    Format.YAML: _Codec(_parse_yaml, _dump_yaml),
    Format.XML: _Codec(_parse_xml, _dump_xml),
    Format.WORDS: _Codec(_parse_words, _dump_lines(" ")),
    Format.PROPERTIES: _Codec(_parse_properties, _dump_lines("=")),
    Format.VERSIONS: _Codec(_parse_versions, _dump_lines("")),
}
