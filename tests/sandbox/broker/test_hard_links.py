"""A hard link that the user made is no way to a file that commands may not change, but for its times."""

import os
import struct

import pytest

from support import needs

# The owner, the group and all others may read and write.
OPEN_TO_ALL = struct.pack("<I" + "HHi" * 3, 2, 0x01, 6, -1, 0x04, 6, -1, 0x20, 6, -1)


def state_of(path):
    attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return path.read_bytes(), path.stat().st_mode, attributes


@pytest.mark.parametrize(
    "change",
    [
        "open('twin', 'a').write('x')",
        "os.truncate('twin', 0)",
        "os.chmod('twin', 0o666)",
        "os.setxattr('twin', 'user.a', b'1')",
        "os.removexattr('twin', 'user.old')",
        pytest.param(f"os.setxattr('twin', 'system.posix_acl_access', {OPEN_TO_ALL!r})", id="ACL"),
    ],
)
def test_only_the_name_in_the_project_changes(either, change):
    outside, twin = either.top / "out/s.txt", either.root / "twin"
    outside.chmod(0o600)
    os.setxattr(outside, "user.old", b"1")
    before, program = state_of(outside), either.python(f"import os; {change}")
    twin.hardlink_to(outside)
    result = either.run(program)
    assert (result.returncode, state_of(outside)) == (0, before), result
    assert [denial.reason for denial in result.denials] == ["hard-link"]
    changed = state_of(twin)
    twin.unlink()
    twin.hardlink_to(outside)
    either.unconfined(program)
    assert state_of(outside) == changed != before


def test_chown_leaves_the_other_names_set_id_bit(either):
    outside = either.top / "out/s.txt"
    outside.chmod(0o4700)
    program = either.python("import os; os.chown('twin', -1, -1)")
    for run, mode in ((either.run, 0o4700), (either.unconfined, 0o700)):
        either.unconfined("ln -f ../out/s.txt twin")
        run(program)
        assert outside.stat().st_mode & 0o7777 == mode


def test_what_changes_nothing_keeps_the_link(either):
    either.unconfined("chmod 644 ../out/s.txt; ln ../out/s.txt twin")
    either.ok("chmod 644 twin; chown $(id -u):$(id -g) twin")
    assert (either.root / "twin").samefile(either.top / "out/s.txt")


@needs("git")
@pytest.mark.parametrize("name", [".git/config", ".git/HEAD", "w/.git", ".git/worktrees/w/commondir"])
def test_a_file_that_is_judged_by_content_is_not_written_by_another_name(either, name):
    """As after a backup with `cp -al`."""
    either.unconfined("git init -q; git commit -q --allow-empty -m first; git worktree add -q w")
    before = (either.root / name).read_text()
    for run, added in ((either.run, ""), (either.unconfined, "x\n")):
        either.unconfined(f"ln -f {name} backup")
        run("echo x >> backup")
        assert (either.root / name).read_text() == before + added


def test_two_ordinary_names_change_together(either):
    either.unconfined("touch a; ln a b")
    assert either.ok("echo x > a; cat b") == "x\n"
