import json

import pytest

from pathguard import Guard, Policy, PolicyError
from pathguard.policy import discovery, layers, trust
from support.trees import build


def save(folder, name="pathguard.toml", **keys):
    folder.mkdir(parents=True, exist_ok=True)
    lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    (folder / name).write_text("\n".join(["[files]", *lines, ""]))


def accept(folder):
    file = layers.read_project_file(str(folder))
    trust.grant(file.path, file.data, file.roots)


def test_each_layer_overrides_the_one_before(project, home, reason):
    assert reason(".env") == "denied"
    save(home / ".config/pathguard", "config.toml", deny="!.env")
    assert reason(".env") is None
    assert reason(".env", load=False) == "denied"
    save(project, deny=".env")
    assert reason(".env") == "denied"
    assert reason(".env", policy=Policy(deny="!.env")) is None


def test_an_untrusted_file_only_tightens(tmp_path, project, reason, caplog):
    build(tmp_path, "r/\nw/")
    save(project, read="../r", write="../w", deny=["!.env", "mine"], protect="!.git")
    paths = ["../r/a", "../w/a", ".env", ".git/config", "mine"]
    assert [reason(path, "write") for path in paths] == [
        "outside", "outside", "denied", "protected", "denied",
    ]  # fmt: skip
    said = caplog.text
    assert all(word in said for word in ("not trusted", "../r", "../w", "!.env", "!.git", "pathguard trust"))
    accept(project)
    caplog.clear()
    assert [reason(path, "write") for path in paths] == ["read-only", None, None, None, "denied"]
    assert caplog.text == ""


@pytest.mark.parametrize("change", ["changed since", "resolves elsewhere", "damaged", "newer", "not trusted"])
def test_trust_lapses(tmp_path, project, home, reason, caplog, change):
    build(tmp_path, "one/\ntwo/\nproj/lib -> ../one")
    save(project, write="lib")
    accept(project)
    assert reason("lib/a", "write") is None
    [record] = (home / ".local/state/pathguard/trust").iterdir()
    if change == "changed since":
        save(project, write="lib", deny="x")
    elif change == "resolves elsewhere":
        (project / "lib").unlink()
        (project / "lib").symlink_to("../two")
    elif change == "damaged":
        record.write_text("[]")
    elif change == "newer":
        record.write_text(json.dumps(json.loads(record.read_text()) | {"version": trust.FORMAT + 1}))
    else:
        assert trust.revoke(str(project / "pathguard.toml"))
    assert reason("lib/a", "write") == "outside"
    assert change in caplog.text


def test_trust_does_not_travel_with_a_copy(tmp_path, project, reason):
    for folder in (project, tmp_path / "copy"):
        save(folder, deny="!.env")
    accept(project)
    assert (reason(".env"), reason(".env", root=tmp_path / "copy")) == (None, "denied")


def test_a_file_above_the_root_tightens_and_cannot_be_lifted(tmp_path, project, reason):
    assert reason("a.key") is reason("data/a", "write") is None
    save(tmp_path, deny="*.key", protect="/proj/data/")
    save(project, deny="!a.key")
    accept(project)
    assert reason("a.key", policy=Policy(deny="!a.key")) == "denied"
    assert reason("data/a", "write") == "protected"
    save(tmp_path, read_only=True)
    assert reason("a", "write") == "read-only"


def test_a_file_above_the_root_never_widens(tmp_path, project, reason):
    build(tmp_path, "w/")
    save(tmp_path, write="w", deny=["!.env", "*.key", "!public.key"])
    assert reason("public.key") == "denied"
    accept(tmp_path)
    assert [reason(path) for path in ("../w/a", ".env", "public.key")] == ["outside", "denied", None]


def test_the_users_roots_may_not_depend_on_the_project(project, home, reason):
    build(home, "docs/")
    save(home / ".config/pathguard", "config.toml", read="~/docs")
    assert reason(home / "docs/a") is None
    save(home / ".config/pathguard", "config.toml", read="docs")
    with pytest.raises(PolicyError, match="must start with /"):
        Guard(project)


def test_a_relative_config_home_is_ignored(project, reason, monkeypatch):
    save(project / "xdg/pathguard", "config.toml", deny="!.env")
    monkeypatch.chdir(project)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project / "xdg"))
    assert reason(".env") is None
    monkeypatch.setenv("XDG_CONFIG_HOME", "xdg")
    assert reason(".env") == "denied"


def test_a_missing_extra_root_is_an_error(project):
    with pytest.raises(PolicyError, match=r"files\.read: 'absent' is not a folder"):
        Guard(project, Policy(read="absent"))


def test_a_full_path_as_a_pattern_is_pointed_out(project, caplog):
    Guard(project, Policy(deny=f"{project}/key")).close()
    assert "did you mean '/key'" in caplog.text


def test_the_library_warns_through_logging_and_prints_nothing(project, caplog, capfd):
    Guard(project, Policy(deny=f"{project}/%s\u202e")).close()
    (record,) = caplog.records
    assert (record.name, record.levelname, record.getMessage().isprintable()) == (
        "pathguard",
        "WARNING",
        True,
    )
    assert capfd.readouterr() == ("", "")


def test_the_root_is_the_nearest_marked_folder_and_never_home(home):
    build(home, ".git/\nrepo/.git/\nrepo/src/\nplain/")
    assert discovery.find_root(str(home / "repo/src")) == str(home / "repo")
    assert discovery.find_root(str(home / "plain")) == str(home / "plain")
    for start in (str(home), "/"):
        with pytest.raises(PolicyError, match="--root"):
            discovery.find_root(start)
