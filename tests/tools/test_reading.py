"""Reading files and listing folders."""

import re
import subprocess
import sys

import pytest

from pathguard.tools import reading
from pathguard.tools.results import MAX_REPLY_CHARS


@pytest.mark.parametrize(
    ("data", "given", "expected"),
    [
        (b"", {}, ""),
        (b"", {"tail": 1}, ""),
        (b"a\r\nb\r\n", {}, "a\r\nb\r\n"),
        (b"a\nb\nc\n", {"head": 2}, "a\nb"),
        (b"a\nb\nc\n", {"tail": 1}, "c\n"),
        (b"a\nb\nc", {"tail": 2}, "b\nc"),
        (b"a\nb\n", {"tail": 9}, "a\nb\n"),
        (b"a\nb\nc\n", {"startLine": 2, "endLine": 2, "lineNumbers": True}, "     2\tb\n"),
        ("a\x0c\u2028\rb\nc\n".encode(), {"startLine": 2}, "c\n"),
        (b"\xef\xbb\xbfa\n", {}, "a\n"),
        ("a\n\u0a0a\n".encode("utf-16"), {"tail": 1}, "\u0a0a\n"),
        ("ö\n".encode("utf-32"), {}, "ö\n"),
        ("ö\n".encode("utf-16-le"), {"encoding": "utf-16"}, "ö\n"),
        (b"\xfc\n", {"encoding": "cp1252"}, "ü\n"),
    ],
)
def test_lines_and_encodings(project, data, given, expected):
    project.put("a", data)
    assert project.ok("read_text_file", path="a", **given) == expected


def test_what_cannot_be_shown_is_said(project):
    project.put("legacy", b"\xfc\n")
    project.put("binary", b"\x7fELF\0")
    assert project.ok("read_text_file", path="legacy").startswith("\ufffd\n\n[Bytes that are not utf-8")
    assert "read_media_file" in project.refused("read_text_file", path="binary")
    assert "has 1 lines" in project.refused("read_text_file", path="legacy", startLine=2)


@pytest.mark.parametrize("end", [{}, {"endLine": 30_001}])
def test_following_the_notes_gives_the_whole_file(project, end):
    lines = [f"é{n}\n" for n in range(30_000)] + ["ü" * 250_000 + "\n", "last"]
    project.put("a", "".join(lines).encode())
    seen, given = "", end
    while True:
        reply = project.ok("read_text_file", path="a", **given)
        assert len(reply) <= MAX_REPLY_CHARS
        body, cut, note = reply.partition("\n[Cut")
        given = {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", note)}
        seen += body.removesuffix("\n") if "startColumn" in given else body
        if not cut:
            break
    assert seen == "".join(lines[: end.get("endLine")])


def test_a_3_mb_line_is_cut(project):
    project.put("a", b"x" * 1_500_000 + b"needle" + b"x" * 1_500_000)
    reply = project.ok("read_text_file", path="a")
    assert len(reply) <= MAX_REPLY_CHARS
    assert "Cut to fit" in reply
    assert project.ok("read_text_file", path="a", startColumn=1_500_001).startswith("needle")


MEASURE = """
import re, sys
from pathguard import Guard, Tools
def peak():
    with open("/proc/self/status") as status:
        return int(re.search(r"VmHWM:\\s*(\\d+)", status.read())[1])
with Guard(sys.argv[1]) as guard:
    tools = Tools(guard)
    before = peak()
    print(*(tools.call("read_text_file", {"path": "big", end: 1}).text for end in ("head", "tail")))
    print(len(tools.call("read_text_file", {"path": "big", "startLine": 5001}).text), peak() - before)
"""


def test_a_300_mb_file_is_streamed(project):
    with open(project.root / "big", "wb") as file:
        file.write(b"first\n" + b"some more text\n" * 4999)
        file.seek(300 << 20)
        file.write(b"\nlast")
    output = subprocess.check_output([sys.executable, "-c", MEASURE, project.root], text=True)
    first, last, length, grown_kb = output.split()
    assert (first, last) == ("first", "last")
    assert int(length) <= MAX_REPLY_CHARS
    assert int(grown_kb) < 50_000
    assert "limit" in project.tools.call("edit_file", {"path": "big", "edits": []}).text


def test_several_files_share_one_cap_and_fail_alone(project):
    project.put("a", b"one")
    project.put("big", b"line\n" * 50_000)
    reply = project.ok("read_multiple_files", paths=["../out/s.txt", "a", "big", "a"])
    assert reply.startswith("../out/s.txt: Error - Access denied")
    assert "\n---\na:\none\n" in reply
    assert "startLine=" in reply
    assert reply.endswith("last 1 paths.]")
    assert len(reply) <= MAX_REPLY_CHARS


def test_media_has_a_type_and_a_limit(project, monkeypatch):
    project.put("a.PNG", b"\x89PNG\0")
    media = project.tools.call("read_media_file", {"path": "a.PNG"}).media
    assert (media.data, media.mime_type) == (b"\x89PNG\0", "image/png")
    monkeypatch.setattr(reading, "MAX_MEDIA_BYTES", 4)
    assert "has 5 bytes" in project.refused("read_media_file", path="a.PNG")


def test_listings_show_links_as_links_and_no_hidden_size(project):
    project.build("d/\nf = 12345\nl -> ../out/s.txt\n.env = k=MARK")
    assert project.ok("list_directory", path=".") == "[FILE] .env\n[DIR] d\n[FILE] f\n[LINK] l"
    sized = project.ok("list_directory_with_sizes", path=".", sortBy="size")
    assert sized.index("[FILE] f ") < sized.index("[FILE] .env")
    assert sized.count("?") == 2
    assert sized.endswith("Combined size: 5 B")


def test_a_long_listing_comes_in_pages(project):
    names = [f"{n:03}" + "x" * 240 for n in range(500)]
    for name in names:
        project.put(name, b"")
    first = project.ok("list_directory", path=".")
    second = project.ok("list_directory", path=".", offset=re.search(r"offset=(\d+)", first)[1])
    assert re.findall(r"\[FILE\] (\w+)", f"{first}\n{second}") == names
    assert "only 500" in project.ok("list_directory", path=".", offset=500)
