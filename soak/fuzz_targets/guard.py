"""The guard's resolver, and its patterns."""

import errno
import os
import re
import subprocess
import warnings
from fnmatch import fnmatchcase

from fuzz_targets.harness import GLOB_WORDS, TARGETS, fields, project, target
from pathguard import Denied
from pathguard.base.paths import fold
from pathguard.guard import beneath
from pathguard.guard.api import gate_of
from pathguard.guard.ignoring import Ignores
from pathguard.policy import globs, patterns
from support.seccomp import filter_openat2

NAMES = [
    *("", ".", "..", "..", "f", "d", "l", "up", "lf", "slash", "abs", "away", "secret", "loop", "broken"),
    *("none", ".env", "proj", "out", "back", "x" * 256),
]


def outcome(function, *given, **options):
    try:
        return function(*given, **options)
    except OSError as error:
        return error


@target([b"\0\5\4", b"\1\6\2\4", b"\0\x0b\x13\4"], [])
def resolver(folder):
    """The kernel says where a path leads. The guard must get there too, or refuse a place not allowed."""
    guard = project(folder)

    def check(data):
        path = "/".join(NAMES[byte % len(NAMES)] for byte in data[1:48]).lstrip("/")
        path = f"{guard.root}/{path}" if data[:1] >= b"\x80" else path
        if not path:
            return
        whole = os.path.join(guard.root, path)
        if len(path) < beneath.PATH_MAX <= len(whole):  # too long only as the kernel is asked here
            return
        for follow in (True, False):
            ours = outcome(guard.stat, path, follow_symlinks=follow)
            theirs = outcome(os.stat, whole, follow_symlinks=follow)
            if isinstance(theirs, OSError):
                assert isinstance(ours, Denied) or ours.errno == theirs.errno, (path, ours, theirs)
                continue
            with beneath.Owned(os.open(whole, os.O_PATH | (0 if follow else os.O_NOFOLLOW))) as descriptor:
                real = os.readlink(f"/proc/self/fd/{descriptor}")
            if f"{real}/".startswith(f"{guard.root}/") and not real.endswith("/.env"):
                assert not isinstance(ours, OSError) and os.path.samestat(ours, theirs), (path, ours)
            else:
                assert isinstance(ours, Denied), (path, ours)
        # Reading has a fast path of its own.
        content, status = outcome(guard.read_bytes, path), outcome(guard.stat, path)
        if isinstance(status, OSError):
            assert isinstance(content, Denied) or content.errno == status.errno, (path, content)
        else:
            assert content == b"plain" or content.errno == errno.EISDIR, (path, content)

    return check


@target(TARGETS["resolver"][1], [])
def resolver_openat(folder):
    filter_openat2()
    return resolver(folder)


@target(["*.p[a-y]\x01a.py", "!/a/**/b?/\x01a/x/b1", "[[:digit:]]\\*\x011*", "a*b*c\x01abbc"], GLOB_WORDS)
def glob_patterns(_):
    warnings.simplefilter("error")

    def check(data):
        text, path = fields(data, 2)
        if not re.search(r"[\[\\/]", text) and "/" not in path:
            assert bool(re.fullmatch(globs.segment_regex(text), path)) == fnmatchcase(path, text)
        assert re.fullmatch(globs.segment_regex(globs.escape(path)), path)
        try:
            pattern = patterns.Pattern(text, "")
        except globs.GlobError:
            return
        path = fold(path)
        folder, slash, name = path.rpartition("/")
        listed = patterns.PatternList([pattern])
        listed.reaching_below(path)
        if listed.last_match(folder + slash, name, True) and not pattern.negated and name:
            assert patterns.Clues([pattern]).found_in(path), "the fast path would miss a match"

    return check


@target(["*.o\n!a.o\x01a.o", "/a\\ \n[!b]*/\x01a ", "#a\r\n**/b  \r\n\x01b"], [*GLOB_WORDS, "\r\n", "!", " "])
def ignore_files(folder):
    """Git says whether a file is ignored."""
    guard = project(folder)
    subprocess.run(["git", "init", "-q", guard.root], check=True)

    def check(data):
        # Git matches bytes where pathguard matches characters, and it ends a line at a NUL.
        text, name = fields(re.sub(rb"[^\x01-\x7f]", b"", data), 2)
        if (name := name.replace("/", "")[:100]) in ("", ".", "..", *os.listdir(guard.root)):
            return
        if re.search(r"(?m)(?!^!)[^/*\n]\*\*+\\?/", text):
            return  # git reads the stars of "a**/b" as "**" by accident, against its own manual
        (folder / "proj/.gitignore").write_bytes(text.encode())
        is_hidden = (
            Ignores(gate_of(guard)).inside(str(guard.root)).match(str(guard.root), name, is_folder=False)
        )
        said = subprocess.run(
            ["git", "-C", guard.root, "check-ignore", "-q", f"./{name}"], capture_output=True
        )
        assert is_hidden == (said.returncode == 0)

    return check
