"""No mode, owner, time or attribute changes outside the roots, though Landlock does not govern them."""

import os

import pytest

from support import needs

CHANGES = [
    "os.chmod(NAME, 0o600)",
    "os.chown(NAME, -1, os.getgid())",
    "os.utime(NAME, (1, 1))",
    "os.setxattr(NAME, 'user.a', b'1')",
    "os.removexattr(NAME, 'user.old')",
]
WAYS = {
    "name": "{!r}",
    "descriptor": "os.open({!r}, os.O_RDONLY)",
    "proc": "'/proc/self/fd/%d' % os.open({!r}, os.O_PATH)",
}


def changing(bench, path, way, changes):
    """A program that prints the changes that worked."""
    code = f"""
        import os
        for change in {changes!r}:
            try:
                NAME = {WAYS[way].format(str(path))}
                exec(change)
                print(change)
            except OSError:
                pass
    """
    return bench.python(code)


def require_fixed(bench, path, way):
    os.setxattr(path, "user.old", b"1")
    before = os.stat(path).st_ctime_ns
    program = changing(bench, path, way, CHANGES)
    result = bench.run(program)
    assert (result.returncode, result.stdout, os.stat(path).st_ctime_ns) == (0, "", before)
    assert bench.unconfined(program).splitlines() == CHANGES


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["../out/s.txt", "~/.pyenv/file"])
def test_no_metadata_changes_outside(either, home, name, way):
    either.build(f"{home}/.pyenv/file = x")
    require_fixed(either, either.root / os.path.expanduser(name), way)


def test_nor_on_what_another_command_has_set_aside(either):
    either.run("echo x > .envrc")
    item = either.set_aside()[".envrc"]
    for path in (item, item.with_name("note.json")):
        require_fixed(either, path, "proc")


def test_a_command_sets_the_mode_of_its_own_file_that_is_set_aside(either):
    either.run(either.python("import os; os.fchmod(os.open('.envrc', os.O_WRONLY | os.O_CREAT), 0o741)"))
    assert either.set_aside()[".envrc"].stat().st_mode & 0o777 == 0o741


@needs("chattr")
def test_no_inode_flag_changes_outside(either, home):
    either.build(f"{home}/.pyenv/file = x")
    either.stops(f"chattr +d {home}/.pyenv/file")
