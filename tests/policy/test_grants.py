"""The file of grants. One that was stored by a release opens in every later one."""

import fcntl
import hashlib
import os
from pathlib import Path

import pytest

from pathguard import Policy, PolicyError
from pathguard.base.cures import Grantable
from pathguard.guard.beneath import Owned
from pathguard.policy import grants
from pathguard.policy.layers import gather
from support.trees import build


def test_format_1(tmp_path, home):
    top = build(tmp_path.resolve(), "proj/\nout/s.txt = x")
    name = hashlib.blake2b(ascii(f"{top}/proj").encode(), digest_size=12).hexdigest()
    stored = (Path(__file__).parents[1] / "fixtures/grants-v1.json").read_text().replace("{T}", str(top))
    (folder := home / ".local/state/pathguard/grants").mkdir(parents=True)
    (folder / f"{name}.json").write_text(stored)
    assert gather(top / "proj").stack[-1].policy == Policy(
        hosts="a.test:22",
        host_ports=5432,
        publish=3000,
        read=top / "out/s.txt",
        write=top / "out",
        sockets="$SSH_AUTH_SOCK",
        devices="/dev/dri",
        env="DB_URL",
        set={"MODE": "a=b"},
        dotenv="VITE_*",
    )


def test_a_later_format_is_not_read(tmp_path):
    (file := tmp_path / "grants.json").write_text('{"version": 2, "grants": []}')
    with pytest.raises(PolicyError, match="a newer pathguard"):
        grants.read(str(file))


@pytest.mark.parametrize(
    ("tree", "doubt"),
    [("data/", None), ("other/", "is missing"), ("other/\ndata -> other", "now leads elsewhere")],
)
def test_a_grant_is_only_for_the_place_that_it_named(tmp_path, tree, doubt):
    path = f"{build(tmp_path.resolve(), tree)}/data"
    assert grants.Grant(Grantable.READ, path, path).doubt == doubt


def test_one_editor_keeps_others_out(project):
    with grants.editing(str(project)):
        folder = os.path.dirname(grants.file_for(str(project)))
        with Owned(os.open(folder, os.O_RDONLY)) as rival, pytest.raises(BlockingIOError):
            fcntl.flock(rival, fcntl.LOCK_EX | fcntl.LOCK_NB)
