"""What is fuzzed. A target may fail only with its own error, and must agree with its oracle if it has one.

Each takes a scratch folder and returns the check for one input. \\x01 separates an input's fields.
"""

import errno
import io
import json
import logging
import os
import re
import shlex
import subprocess
import warnings
from contextlib import suppress
from fnmatch import fnmatchcase

from dotenv import dotenv_values

from pathguard import Denied, Guard, Policy, PolicyError, Tools
from pathguard.agents.hooks import answering, dialects, paths
from pathguard.agents.setup import jsonc
from pathguard.agents.setup.errors import SettingsError
from pathguard.base.paths import fold
from pathguard.git import layout, targets
from pathguard.git.config import Setting, included_file
from pathguard.git.harmless import harmful_changes
from pathguard.git.layout import Part
from pathguard.guard import beneath
from pathguard.guard.api import gate_of
from pathguard.journal import moments
from pathguard.policy import files, globs, hosts, model, patterns
from pathguard.policy.dotenv import steering_variables
from pathguard.sandbox.explain import paths as explain
from pathguard.sandbox.network import dns, tls
from pathguard.sandbox.network.decision import HostPolicy
from pathguard.sandbox.network.resolver import Resolver
from pathguard.sandbox.view.home import formats
from pathguard.sandbox.view.home.settings import Sieve
from pathguard.sandbox.view.home.table import TOOLS
from pathguard.tools import arguments, spelling, table
from pathguard.tools.editing import hunks, patch, replace
from pathguard.tools.results import ToolError
from pathguard.tools.search import literals, query, wildcards
from pathguard.tools.text import Document
from support.hellos import in_records, made_hello, real_hello
from support.queries import query as dns_query
from support.seccomp import filter_openat2
from support.trees import build

TARGETS = {}
TREE = """
    proj/f = plain
    proj/.env = MARK
    proj/d/f = plain
    proj/d/d/f = plain
    proj/d/up -> ..
    proj/d/l -> ../d/d/
    proj/l -> d/d
    proj/lf -> f
    proj/slash -> f/
    proj/abs -> {T}/proj/d
    proj/away -> ../out
    proj/secret -> .env
    proj/loop -> loop
    proj/broken -> none
    out/f = MARK
    out/back -> ../proj
"""
NAMES = [
    *("", ".", "..", "..", "f", "d", "l", "up", "lf", "slash", "abs", "away", "secret", "loop", "broken"),
    *("none", ".env", "proj", "out", "back", "x" * 256),
]
GLOB_WORDS = ["**", "/", "[:alpha:]", "[!", "[^", "\\", "a-z", "]", "\u00df", "\u0301", "\u200d", "\u0130"]
JSON_WORDS = ["null", "true", "1e999", "NaN", "-1", "[]", "{}", '""', "\\u0000", "\\ud800", "\\udc80", "../"]


def target(seeds, words):
    def register(make):
        TARGETS[make.__name__] = make, seeds, ["\x01", *words]
        return make

    return register


def fields(data, count):
    return [*os.fsdecode(data).split("\x01", count - 1), *[""] * count][:count]


def loaded(text):
    """The JSON value, or else the text itself."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def project(folder):
    return Guard(build(folder, TREE) / "proj", load=False)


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


VALUES = ['"10m"', '"1.5GiB"', '["*.pem", "!a/{b,c}"]', '["A_*"]', "[80]", '"https://u:p@a.b:1/"', "1.5"]


@target(VALUES, [*JSON_WORDS, "9" * 60, "~/", "./", "ms"])
def policy_values(_):
    def check(data):
        value = loaded(os.fsdecode(data))
        for key in model.TABLE_OF:
            try:
                policy = Policy(**{key: value})
            except PolicyError:
                continue
            assert model.from_settings(model.settings(policy)) == policy, "it does not read back"

    return check


POLICY = """[files]\nread = ["../a"]\ndeny = ["*.pem"]\nread_only = true
[process]\nenv = "A*"\ntimeout = "1m"\nmemory = 1e9\n[network]\nhosts = ["@pypi"]\nhost_ports = [80]"""


@target([POLICY, POLICY.encode("utf-16")], [*model.TABLE_OF, "nan", "-inf", "1979-05-27", "{a=1}", "[["])
def policy_file(_):
    def check(data):
        with suppress(PolicyError):
            files.parse(data, "policy.toml")

    return check


GIT_NAMES = ["hooks/pre-push", "worktrees/w/logs", "modules/a/b/refs/heads", "modules/m/lfs/objects/ab"]
GIT_NAME_WORDS = [
    *(f"{name}/" for name in ("modules", "worktrees", "hooks", "info", "refs", "objects", "logs", "lfs")),
    *("config", "HEAD", "commondir", ".git", ".sample", ".lock", layout.MIGRATION, "\u017f", "\u200d"),
]
OBEYED = ("config", "config.worktree", "commondir", "hooks/pre-commit", "objects/info/alternates")


@target(GIT_NAMES, GIT_NAME_WORDS)
def git_layout(_):
    """Wherever git could take a folder for a git folder, nothing that it would obey there is plain data."""

    def can_make(names, is_folder):
        is_reachable = all(layout.part_of(names[:end], True) is Part.DATA for end in range(1, len(names)))
        return is_reachable and layout.part_of(names, is_folder) not in (Part.UNKNOWN, Part.HOOK)

    def is_usable(names):
        """A worktree's git folder, or one that .gitmodules could name and that can be given the shape."""
        if not names or (len(names) == 2 and fold(names[0]) == "worktrees"):
            return True
        has_data = can_make([*names, "objects"], True) and can_make([*names, "refs"], True)
        has_shape = can_make([*names, "HEAD"], False) and (has_data or can_make([*names, "commondir"], False))
        return len(names) > 1 and fold(names[0]) == "modules" and has_shape

    def check(data):
        names = [name for name in os.fsdecode(data).split("/") if name not in ("", ".", "..")][:12]
        folded = [fold(name) for name in names]
        for is_folder in (False, True):
            part, folded_part = layout.part_of(names, is_folder), layout.part_of(folded, is_folder)
            assert part is Part.UNKNOWN or ".git" not in folded
            if folded_part not in (Part.DATA, Part.UNKNOWN, Part.SYMLINK_PROBE):
                assert part is folded_part, "a disk that folds case would open the guarded file"
        for file in OBEYED if is_usable(names) else ():
            path = [*names, *file.split("/")]
            assert not (can_make(path, False) and layout.part_of(path, False) is Part.DATA), path

    return check


def settings_of(text):
    """One `name=value` to a line. Git ends a value at a NUL."""
    lines = (line.partition("=") for line in text.replace("\0", "").split("\n") if line)
    return [Setting(name, value) for name, _, value in lines]


CONFIGS = [
    "core.bare=false\x01core.bare=true\nremote.o.url=../x\x01remote.o.url=a.test:x\nuser.name=A",
    "core.pager=less\x01core.pager=less\nsubmodule.s.update=none\x01branch.b.remote=o\ncolor.ui=auto",
]
# From git-config(1): each runs a program or brings in other settings. `*` is any subsection or key.
RUNNING = (
    *("core.pager", "core.editor", "core.sshcommand", "core.hookspath", "core.fsmonitor", "core.askpass"),
    *("include.path", "includeif.*.path", "alias.*", "pager.*", "filter.*.smudge", "diff.*.textconv"),
    *("merge.*.driver", "credential.*.helper", "remote.*.uploadpack", "remote.*.vcs", "remote.*.proxy"),
    *("submodule.*.update", "branch.*.mergeoptions", "url.*.insteadof", "lfs.customtransfer.*.path"),
)


@target(CONFIGS, [*(name.replace("*", "x") for name in RUNNING), ".url=", ".fetch", "=false", "=!", "ext::"])
def git_harmless(_):
    def check(data):
        first, second, third = map(settings_of, fields(data, 3))
        assert not harmful_changes(first, first)
        harmful = harmful_changes(first, second)
        assert set(harmful) <= {name for name, _ in first + second}
        if not harmful and not harmful_changes(second, third):
            assert not harmful_changes(first, third), "two harmless steps add up to a harmful one"
        for setting in set(second) - set(first):
            if targets.programs_of(setting) or included_file(setting, "config"):
                assert setting.name in harmful, setting
        for subsection, _ in third[:2]:
            name = RUNNING[len(data) % len(RUNNING)].replace("*", subsection)
            assert name in harmful_changes(first, [*first, Setting(name, f"!./run{len(data)}")]), name

    return check


# Each runs the program at `{}`.
SHELL_LINES = (
    *("{}", "{} %f", "!{} get", "A=1 {}", "env A=1 {} -x", "exec {}", "sh {}", "python3 -u {}", ". {}"),
    *("true && {}", "cat|{}", "true;{}", "true\n{}", "({})", "{} >/dev/null 2>&1"),
)


@target(["tools/run", "a b", "sh", "x=1"], ["#", "'", '"', "\\", "&&", ";", "(", "$", "~", "env "])
def git_programs(_):
    """However a shell line spells a program's path, that path is found."""

    def check(data):
        text = os.fsdecode(data).replace("\0", "")
        targets.programs_of(Setting("core.pager", text))
        assert not targets.programs_of(Setting("user.name", text))
        path = "./" + text.replace("\n", "")
        for word in (shlex.quote(path), re.sub(r"""[\s|&;<>()$`\\"'*?[{]""", r"\\\g<0>", path)):
            line = SHELL_LINES[len(data) % len(SHELL_LINES)].format(word)
            assert path in targets.programs_of(Setting("filter.x.clean", line)), line

    return check


ADDRESSES = [
    "../x.git",
    "/a/b:c",
    "file:///a",
    "ssh://u@a.test:22/x",
    "a.test:x",
    "https://a.test/x",
    "[::1]:x",
]


@target(ADDRESSES, ["://", "::", "file://", "ssh://", "localhost", "@", "[", "]", "%2e", "~", "-"])
def git_addresses(folder):
    """Git says where a harmless address leads, whenever that has a new shape. It connects to nothing."""
    subprocess.run(["git", "init", "-q", folder], check=True)
    seen = set()

    def check(data):
        address = os.fsdecode(data).replace("\0", "")
        url, name = Setting("remote.o.url", address), Setting("branch.b.remote", address)
        paths = targets.local_paths([url])
        assert address == "." or targets.local_paths([name]) == targets.local_paths([], [address]) == paths
        assert not targets.local_paths([Setting(f"remote.{address}.url", "a.test:x"), name])
        shape = re.sub(r"[^][:/@%~-]+", "a", address)[:10], address.startswith("file:")
        if not address or harmful_changes([], [url]) or shape in seen:
            return
        seen.add(shape)
        assert not re.match(r"[A-Za-z0-9][A-Za-z0-9+.-]*::", address), "git would run a helper"
        said = subprocess.run(["git", "fetch-pack", "--diag-url", address], cwd=folder, capture_output=True)
        parts = dict(re.findall(r"(?m)^Diag: (\w+)=(.*)", os.fsdecode(said.stdout)))
        if parts:
            assert paths == ({parts["path"]} if parts["protocol"] == "file" else set()), (paths, parts)

    return check


# A regular expression gives the fuzzer no edges to follow, so each input is put around each of these.
ASSIGNMENTS = ("{}", "{}=", "{} = ", "export {}=", "'{}'=", "{}=true", '{}=""', "{}=--max-old-space-size=9")
STEERING = ("PATH", "HOME", "PAGER", "NODE_OPTIONS", "LD_PRELOAD", "BASH_ENV", "https_proxy")


@target(
    ["A=1\n\x01x # c\nB=2"],
    [*STEERING, "export ", "=", "true", "'", '"', "`", "#", "\r", "\\\n", "\ufeff", "\x85"],
)
def env_files(_):
    """What python-dotenv would load from a file must be named, unless its value can do nothing."""
    logging.getLogger("dotenv").setLevel(logging.ERROR)

    def check(data):
        assert "LD_PRELOAD" in steering_variables(data + b"\nLD_PRELOAD=./x.so")
        assert not steering_variables(b"# " + re.sub(rb"[^ -~]", b"", data))
        before, after = fields(data.decode(errors="replace").encode(), 2)
        name = STEERING[len(data) % len(STEERING)]
        for assignment in ASSIGNMENTS:
            text = before + assignment.format(name) + after
            value = dotenv_values(stream=io.StringIO(text), interpolate=False).get(name) or ""
            if not re.fullmatch(r"|true|false|--max.old.space.size=\d+", value):
                assert name in steering_variables(text.encode()), text

    return check


HOSTS = ["*.Example.com:8443", "git+https://u:p@a.b/", "[::ffff:1.2.3.4]:80", "0x7f.1", "b\u00fc.de", "@npm"]


@target(HOSTS, ["xn--", "://", "%", "::", "\u3002", "\uff11", "\u00ad", "*.", "0x"])
def host_rules(_):
    def check(data):
        text = os.fsdecode(data)
        with suppress(hosts.HostError):
            hosts.parse_rules([text])
        try:
            endpoint = hosts.parse_endpoint(text, 80)
        except hosts.HostError:
            return
        hosts.address_of(endpoint.host)
        assert hosts.parse_endpoint(str(endpoint)) == endpoint
        assert hosts.parse_rules([str(endpoint)])[0].names(endpoint)

    return check


HELLO = made_hello([b"a.test"], [b"b.test", b"c.test"])


@target([HELLO, in_records(HELLO, 7), real_hello("a.test")], [b"\x16\3\1", b"\0\0"])
def tls_hello(_):
    def check(data):
        try:
            names = tls.server_names(data)
        except (tls.HelloError, tls.Incomplete):
            return
        assert tls.server_names(data + b"more") == names

    return check


@target(
    [dns_query([b"a", b"test"]), dns_query([b"x", b"b", b"test"], dns.AAAA)],
    [b"\xc0\x0c", b"\4test", b"\0\0\1\0\1"],
)
def dns_queries(_):
    policy = HostPolicy(hosts.parse_rules(["a.test", "*.b.test"]))

    def check(data):
        if question := dns.parse(data):
            code, address, name = Resolver(1, lambda: policy).answer(question)
            assert name is None or name == "a.test" or name.endswith(".b.test")
            assert name is None or data[12:].lower().startswith(dns_query(name.encode().split(b"."))[12:])
            assert len(dns.reply(question, code, address)) <= len(data) + 16

    return check


@target(
    ["registry=https://a.test/\n", "[global]\nindex-url=x\n", "<settings><a/></settings>", "a: [b]"],
    ["://", "@"],
)
def tool_settings(_):
    """Whatever else a file holds, a password in an address never gets through."""
    kinds = {kind.format: kind for tool in TOOLS.values() for kind in tool.settings if kind.keys}

    def check(data):
        for format, kind in kinds.items():
            with suppress(formats.Malformed):
                planted = data.replace(b"MARK", b"").replace(b"a.test", b"https://u:MARK@a.test", 1)
                copy = formats.dump(format, Sieve(kind).sift(formats.parse(format, planted)))
                assert b"u:MARK@" not in copy, copy

    return check


TEXT = "def f():\n    one\n    two\n\nend"
PATCHES = [
    "--- a/f\n+++ b/f\n@@ -2,2 +2,2 @@\n-    one\n+    1\n     two\n",
    'diff --git a/f "b/\\303"\nold mode 100644\nnew mode 100755\nrename from f\nrename to "\\303"\n',
    "--- /dev/null\n+++ f\t2020-01-01\n@@ -0,0 +1 @@\n+a\n\\ No newline at end of file\n",
    "*** Begin Patch\n*** Update File: f\n*** Move to: g\n@@ def f():\n two\n \n-end\n+fin\n"
    "*** End of File\n*** Add File: n\n+a\n*** Delete File: o\n*** End Patch",
]
TEXT_WORDS = ["\r\n", "\r", "\t", "\ufeff", "\ufffd", "\u2019", "\u00a0", "\n\n", "    "]
PATCH_WORDS = ["@@\n", "@@ -1 +1 @@\n", "\\ No newline\n", "copy from ", "deleted file mode ", "9" * 30]


@target([f"{text}\x01{TEXT}" for text in PATCHES], TEXT_WORDS + PATCH_WORDS)
def patches(_):
    def check(data):
        text, content = fields(data, 2)
        with suppress(ToolError):
            for each in patch.parse_patch(text):
                document = Document(os.fsencode(content) if each.source else b"")
                document.to_bytes(hunks.apply_hunks(document, each, lambda: None)[0])

    return check


@target(
    [f"{TEXT}\x01one\x011", f"{TEXT}\x01one\ntwo\x011\n  2", "a\r\nb\r\n\x01a\nb\x01\u00e9\n"], TEXT_WORDS
)
def edits(_):
    def check(data):
        content, old, new = fields(data, 3)
        for everywhere in (False, True):
            with suppress(ToolError):
                document = Document(os.fsencode(content))
                text, _ = replace.apply_edits(document, [replace.Edit(old, new, everywhere)], lambda: None)
                document.to_bytes(text)
                if old and old in document.text and data.isascii() and b"\r" not in data:
                    assert text == document.text.replace(old, new)

    return check


CALLS = [
    {"path": "d/f", "head": "1", "encoding": "utf-16"},
    {"path": "f", "startLine": 1, "endLine": 2.0, "startColumn": 2, "lineNumbers": "true"},
    {"path": ".", "pattern": "**/{f,d}", "excludePatterns": "l*", "glob": "*", "context": 1, "offset": 1},
    {"path": "f", "paths": ["f"], "edits": '[{"oldText": "a", "newText": "b"}]', "dry_run": True},
]


@target([json.dumps(call) for call in CALLS], JSON_WORDS)
def tool_arguments(folder):
    tools = Tools(project(folder))

    def check(data):
        given = loaded(os.fsdecode(data))
        for tool in (*table.TABLE, *table.COMMAND_TABLE):
            with suppress(ToolError):
                arguments.keywords(tool.schema, given, [])
        if isinstance(given, dict):
            tool = readers[len(data) % len(readers)]
            text = tools.call(tool.name, given).text
            assert b"MARK" in data or b"MARK" not in text.encode()

    readers = [tool for tool in tools.table if tool.annotations["readOnlyHint"]]
    return check


@target(['a/"b\\n"/c', "a\nb", '"\\"\\\\n\\""', b"\xff"], ['"', '\\"', "\\ud800", "\\udc80", "\u202e", "\\/"])
def name_spelling(_):
    def check(data):
        path = os.fsdecode(data)
        spelling.meant(path)
        shown = spelling.shown(f"./{path}")
        assert len(shown.encode().splitlines()) == 1
        assert spelling.meant(shown) == f"./{path}"

    return check


@target(["**/*.{a,b}\x01d", "!{01..3}@(a|b)?(c)\x01d", "{a..c}[\x01a["], [*GLOB_WORDS, "..", "{,}", "*("])
def search_wildcards(_):
    def check(data):
        pattern, name = fields(data, 2)
        try:
            wildcards.Selection.of([pattern]).below(name).below(name)
        except (ToolError, ValueError) as error:
            assert isinstance(error, ToolError) or "is not a valid pattern" in str(error), error

    return check


EXPRESSIONS = [
    "ab+(c|de)?f\x01abbdef",
    "(?i)k[a-c]{1,2}\\.\x01Kb.",
    "(?<!x)a{0}b\\w\x01bb",
    "(?:ab){2}\x01abab",
]


@target(
    EXPRESSIONS, ["(?i)", "(?x)", "(?#", "{e<=1}", "{,1}", "\\p{L}", "[[:alpha:]]", "\u212a", "(*F)", "|"]
)
def search_literals(_):
    """The cheap tests must never rule out a line that the expression matches."""

    def check(data):
        pattern, line = fields(data.decode(errors="replace").encode(), 2)
        literals.required_literals(pattern, ascii_only=False)
        with suppress(ToolError):
            search = query.Query(pattern, literal=False, ignore_case=len(data) % 2 == 1)
            for text in (line, pattern, line.swapcase()):
                if search.find(text) is not None:
                    assert search.may_match(text.encode()) and list(search.likely([text])), text

    return check


COMPLAINTS = [
    "cat: .env: Permission denied\n\x1b[1mtouch: cannot touch '../out/f': Read-only file system",
    "error: could not lock config file .git/config: Device or resource busy",
    "sh: 1: can't cd to away\nsh: 1: /opt/x: not found\nzsh: permission denied: secret",
]


@target(COMPLAINTS, ["ENOENT", "EROFS", "\u017f", "\u212a", "\u2018", "\u2019", ": ", "fatal: ", ".git/"])
def explanations(folder):
    gate = gate_of(project(folder))

    def check(data):
        for verdict in explain.denials(gate, lambda path: path.startswith("/usr"), "d/..", data):
            assert not verdict.allowed

    return check


@target(["10m", "2 h ago", "9:30", "2026-03-01 14:30+01:00"], ["0001-01-01", "9999-12-31", "T", "Z", "-W01"])
def moment(_):
    def check(data):
        try:
            assert isinstance(moments.seconds_since_epoch(os.fsdecode(data)), float)
        except ValueError as error:
            assert "is not a time" in str(error)

    return check


PAYLOADS = [
    json.dumps({"tool_name": tool, "tool_input": given, "cwd": "d", "transcript_path": "t"})
    for tool, given in [
        ("Read", {"file_path": "../secret"}),
        ("Grep", {"path": "..", "glob": "*.{a,b} !c"}),
        ("read_many_files", {"include": ["**/f", "[d]"]}),
        ("apply_patch", {"command": PATCHES[-1]}),
        ("Bash", {"command": "cd 'a b' && cat \"$x\" <<E"}),
    ]
]


@target(PAYLOADS, [*JSON_WORDS, *GLOB_WORDS, '"cursor_version":1,', "~/"])
def hook_payloads(folder):
    """`answer` turns any error into a refusal, so this looks beneath it."""
    layers = gate_of(project(folder)).layers

    def check(data):
        for agent in dialects.DIALECTS:
            hook = answering.Hook(agent, str(folder / "proj"), lambda _: layers, [], journal=False)
            with suppress(paths.Refusal, ToolError, ValueError, OSError):
                json.dumps(hook._answer(answering._parse(data)))

    return check


SETTINGS = ['{\n  // c\n  "a": [1, /* d */ 2,],\n  "b": {"c": "//"} // e\n}\n', '{"a":[],"b":{}}', "{ }"]


@target(SETTINGS, ["//", "/*", "*/", "\r", "\r\n", ",", '"a":', '"b":', "[]", "{}", "null"])
def json_with_comments(_):
    """Each edit must change the value as the same edit of a plain dict would."""

    def check(data):
        text = os.fsdecode(data)
        try:
            before = jsonc.Document(text).root
        except SettingsError:
            return
        if not isinstance(before.value, dict) or before.repeated or "added" in before.value:
            return
        document = jsonc.Document(text)
        document.put(("added", "inner"), [1])
        assert document.root.value == before.value | {"added": {"inner": [1]}}
        document.remove(("added",))
        assert document.root.value == before.value
        assert document.text.split() == text.split() or not before.value, document.text
        for key, value in before.value.items():
            document = jsonc.Document(text)
            if isinstance(value, list):
                document.append((key,), {"x": 1})
                document.remove((key, 0))
                assert document.get((key,)) == [*value, {"x": 1}][1:]
            document.remove((key,))
            assert document.root.value == {name: item for name, item in before.value.items() if name != key}

    return check
