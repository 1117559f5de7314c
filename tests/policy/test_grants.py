"""Grants that were stored by a release open in every later one."""

import hashlib
from pathlib import Path

from pathguard import Policy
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
