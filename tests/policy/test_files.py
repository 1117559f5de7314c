import codecs
import hashlib
import os
import pickle
from pathlib import Path

import pytest

from pathguard import Guard, Policy, PolicyError
from pathguard.base import settings_files
from pathguard.policy import files
from support.trees import build

FIXTURES = Path(__file__).parents[1] / "fixtures"
CLEAN = '[files]\ndeny = ["caf\u00e9/"]\nread_only = true\n'


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        CLEAN.replace('["', '"').replace('"]', '"').encode(),
    ],
    ids=["clean", "BOM", "CRLF", "CR", "UTF-16", "UTF-16BE", "one string"],
)
def test_however_it_was_saved_it_means_the_same(data):
    assert files.parse(data, "pathguard.toml") == Policy(deny=["caf\u00e9/"], read_only=True)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"[files]\ndney = []", ["'dney'", "did you mean 'deny'"]),
        (b"[files]\nread-only = true", ["'read-only'", "did you mean 'read_only'"]),
        (b"[file]\ndeny = []", ["[file]", "did you mean [files]"]),
        (b"deny = []", ["outside any table", "'deny' in [files]"]),
        (b"[[files]]", ["must be a table"]),
        (b"[files]\ndeny = 3", ["files.deny", "list of strings"]),
        (b"[files]\ndeny = [['a']]", ["files.deny", "list of strings"]),
        (b"[files]\nwrite = {a = 1}", ["files.write", "list of strings"]),
        (b"[files]\nread_only = 'false'", ["files.read_only", "true or false"]),
        (b"[files]\nread = ['']", ["files.read", "empty"]),
        (b'[files]\nread = ["a\\u0000"]', ["files.read", "NUL"]),
        (b"[files]\nprotect = ['[a']", ["files.protect", "never closed"]),
        (b"[files]\ndeny = ['[[:word:]]']", ["files.deny", "not a character class"]),
        (b"[files]\ndeny = ['a\\']", ["files.deny", "backslash"]),
        (b"[files]\ndeny = ['./a/']", ["files.deny", "did you mean '/a/'"]),
        (b"[files]\ndeny = ['~/a']", ["files.deny", "did you mean 'a'"]),
        (b"[files]\ndeny = [' a']", ["files.deny", "did you mean 'a'"]),
        (b"[files]\ndeny = ['a\\b']", ["files.deny", "did you mean 'a/b'"]),
        (b"[files]\ndeny = ['#a']", ["files.deny", "did you mean '\\#a'"]),
        (b"[files]\ndeny = ['*.{a,b}']", ["files.deny", "did you mean '*.a', '*.b'"]),
        (b"[files]\ndeny = ['../a']", ["files.deny", "'..'"]),
        (b"[files]\ndeny = ['!']", ["files.deny", "empty name"]),
        (b'[files]\ndeny = ["a\\nb"]', ["files.deny", "control character"]),
        (b"[files]\ndeny = [a]", ["not valid TOML", "line 2"]),
        (b"[files]\n# \xfc", ["line 2", "UTF-8"]),
        pytest.param(b"a = " + b"[" * 5000, ["nested too deeply"], id="deep"),
        pytest.param(b"#" * (settings_files.MAX_BYTES + 1), ["larger than"], id="large"),
    ],
)
def test_a_mistake_is_named_with_its_file(project, data, words):
    (project / "pathguard.toml").write_bytes(data)
    with pytest.raises(PolicyError) as caught:
        Guard(project)
    assert str(caught.value).startswith(f"{project}/pathguard.toml: ")
    assert [word for word in words if word not in str(caught.value)] == []


@pytest.mark.parametrize("entry", ["{}/", "{} |", "{} -> absent", "{0} -> {{T}}/{0}", "{} = [oops"])
@pytest.mark.parametrize("name", ["proj/pathguard.toml", "pathguard.toml", "xdg/pathguard/config.toml"])
def test_a_file_that_cannot_be_loaded_is_never_skipped(tmp_path, project, monkeypatch, name, entry):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    build(tmp_path, entry.format(name))
    with pytest.raises(PolicyError, match=name):
        Guard(project)
    Guard(project, load=False).close()


def test_a_policy_is_an_immutable_value():
    lines = ["a"]
    policy = Policy(deny=lines, read=Path("r"))
    lines.append("b")
    assert {policy, pickle.loads(pickle.dumps(policy))} == {Policy(deny="a", read=["r"])}
    with pytest.raises(AttributeError):
        policy.deny = ()
    with pytest.raises(PolicyError, match=r"files\.deny"):
        Policy(deny=b"a")


def test_the_first_formats_keep_loading(tmp_path, project, home, reason):
    build(tmp_path, "reference/\nshared-lib/")
    file = project / "pathguard.toml"
    file.write_bytes((FIXTURES / "policy-v1.toml").read_bytes())
    assert (reason(".env.ci"), reason("../reference/a")) == ("denied", "outside")

    record = home / ".local/state/pathguard/trust" / f"{hashlib.sha256(os.fsencode(file)).hexdigest()}.json"
    record.parent.mkdir(parents=True)
    record.write_text((FIXTURES / "trust-v1.json").read_text().replace("{T}", str(tmp_path)))
    paths = [".env.ci", "../reference/a", "../shared-lib/a", "secrets/a", "migrations/a"]
    assert [reason(path, "write") for path in paths] == [None, "read-only", None, "denied", "protected"]
