"""Git's names, settings and files. Git itself is the oracle where it can be asked."""

import os
import re
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

from fuzz_targets.harness import fields, project, target
from pathguard.base.paths import fold
from pathguard.git import layout, targets
from pathguard.git.config import Configs, Setting, as_text, included_file, settings_in
from pathguard.git.harmless import harmful_changes
from pathguard.git.index import Indexes
from pathguard.git.layout import Part
from pathguard.git.program import Git
from pathguard.guard.api import gate_of
from pathguard.journal.rewind.refs import PackedRefs
from pathguard.policy.commands import Kind
from pathguard.sandbox.checks import ContentChecks
from pathguard.sandbox.keeping import of_bytes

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


def git(*words, stdin=b"", cwd="/"):
    return subprocess.run(["git", *words], input=stdin, cwd=cwd, capture_output=True)


CONFIG_FILES = [
    '[a "b\\"c"]\n\td = "e\\n" f\\\n g ; h\n\x01[i.j]\nk\n',
    "\ufeff[core] pager = x\r\n\x01[a]b=\\",
]


@target(CONFIG_FILES, ["[", "]", '"', "\\", "\\\n", "\r", "#", "\ufeff", "\0", " = ", "\t"])
def git_config_files(folder):
    """Several files in one question read as each does alone, and settings are written as they are read."""

    def alone(content):
        folder.write_bytes(content)
        said = git("config", "--file", folder, "--no-includes", "--null", "--list")
        return settings_in(os.fsdecode(said.stdout)), said.returncode == 0

    def check(data):
        contents = data.split(b"\x01", 1)
        for content, config in zip(contents, Configs(Git([])).parse(contents), strict=True):
            settings, is_valid = alone(content)
            if not all(re.match(r"[\w-]+\.", name) for name, _ in settings):
                return  # git lists a key that has no section, but never obeys it
            assert tuple(config) == (settings, is_valid), content
        if config.is_valid and b"\0" not in content:  # git cuts a name short there
            assert alone(as_text(config.settings)) == (config.settings, True)

    return check


@target(["a/b\x01a", "a\tb\nc\x01*", b"DIRC\0\0\0\2" + bytes(24)], ["/", "\t", "\n", ":(", "*", "\\", '"'])
def git_index(folder):
    """A tracked name is found under any spelling. With a damaged index, the answer is still one."""
    git("init", "-q", folder)
    index, blob = folder / ".git/index", "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"

    def check(data):
        name, other = (each[:200] for each in fields(data.replace(b"\0", b""), 2))
        index.write_bytes(data)
        assert set(Indexes(Git([])).tracked([f"{folder}/a"])) <= {f"{folder}/a"}
        if {"", ".", "..", ".git"} & {*name.split("/"), *other.split("/")}:
            return
        index.unlink()
        git("update-index", "-z", "--index-info", stdin=os.fsencode(f"100644 {blob}\t{name}\0"), cwd=folder)
        if git("ls-files", cwd=folder).stdout:
            above = {f"{folder}/{other}": ""} if name.startswith(f"{other}/") else {}
            found = Indexes(Git([])).tracked([f"{folder}/{name}", f"{folder}/{other}"])
            assert found == {f"{folder}/{name}": blob} | above

    return check


@target(
    ["gitdir: ../.git/modules/m\n", "ref: refs/heads/a\n", "../..\n", '[remote "o"]\nurl = ../a\n', "0" * 40],
    ["gitdir: ", "../", "out", "away/", ".git", "\r", "\n", "\0", " ", "[core]\nworktree = ", "ref:\trefs/"],
)
def git_checked_files(folder):
    """Any content gets an answer. A pointer that passes does not lead git to the repository outside."""
    rules = gate_of(project(folder)).rulebook.for_changing()
    top = folder / "proj"
    for words in ([top], ["--bare", top / ".git/modules/m"], ["--bare", folder / "out"]):
        git("init", "-q", *words)
    checks = ContentChecks(rules, Configs(Git([])), True)
    files = {
        Kind.GIT_CONFIG: ".git/config",
        Kind.GIT_HEAD: ".git/HEAD",
        Kind.TOP_HEAD: "HEAD",
        Kind.GIT_COMMONDIR: ".git/worktrees/w/commondir",
        Kind.GIT_GITDIR: ".git/worktrees/w/gitdir",
        Kind.GIT_POINTER: "d/.git",
    }

    def check(data):
        said = {kind: checks.objection(kind, f"{top}/{name}", b"", data) for kind, name in files.items()}
        if said[Kind.GIT_POINTER] is None and data.startswith(b"gitdir"):
            (pointer := top / "d/.git").write_bytes(data)
            found = os.fsdecode(git("rev-parse", "--resolve-git-dir", pointer).stdout).removesuffix("\n")
            ours = os.path.realpath(layout.git_folder_of(f"{top}/d"))
            pointer.unlink()
            assert not found or (found == ours and Path(found).is_relative_to(top)), found

    return check


@target(["# pack-refs with: peeled\n" + "1" * 40 + " refs/tags/a\n^" + "2" * 40], [" refs/", "\n", "\r"])
def packed_refs(folder):
    gate = gate_of(project(folder))
    git("init", "-q", gate.project)

    def check(data):
        packed = data + b"\n" + b"a" * 40 + b" refs/heads/last\n"
        refs = PackedRefs(gate, SimpleNamespace(look=lambda *_, **__: of_bytes(0, packed)))
        refs.digest_as_loose(f"{gate.project}/.git/refs/a{data[-20:].hex()}")
        last = refs.digest_as_loose(f"{gate.project}/.git/refs/heads/last")
        assert last == of_bytes(0, b"a" * 40 + b"\n").digest

    return check
