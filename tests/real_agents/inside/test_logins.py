"""A login that expires, with a refresh token that works once."""

import json
import time

from real_agents.cloud import REAL
from real_agents.inside.stage import wait_for


def test_an_expired_login_is_refreshed_for_the_host_too(stage):
    account = stage.cloud.account
    account.renew(-60)
    stage.log_in()
    stage.talk()
    assert account.refresh in (stage.machine.home / stage.agent.login_file).read_text()
    stage.talk(is_inside=False)
    assert (account.generation, account.misuses) == (3, 0)


def test_it_expires_while_two_agents_run(stage):
    account, machine, agent = stage.cloud.account, stage.machine, stage.agent
    # These two refresh only by the clock, so long before the end. The others also do when turned away.
    early = {"opencode": 0, "gemini": 300}.get(agent.name)
    account.renew(3600 if early is None else early + 45)
    stage.log_in()
    running = []
    try:
        for name in "ab":
            waiting = agent.shell(f"touch {name}; until [ -e go ]; do sleep .05; done")
            running.append(stage.start(waiting, agent.shell(f"touch {name}.done")))
            wait_for(lambda name=name: (machine.project / name).exists())
        wait_for(lambda: early is None or time.time() > account.expiry - early + 1)
        generation, account.has_expired = account.generation, True
        (machine.project / "go").touch()
        outputs = [process.communicate(timeout=90)[0] for process in running]
    finally:
        for process in running:
            process.kill()
            process.communicate()
    assert [process.returncode for process in running] == [0, 0], outputs
    assert (machine.project / "a.done").exists() and (machine.project / "b.done").exists()
    assert (account.generation, account.misuses) == (generation + 1, 0)
    saved = json.loads((machine.home / agent.login_file).read_text())
    assert account.refresh in str(saved) and account.access in str(saved)
    stage.talk(is_inside=False)
    assert account.misuses == 0
    state = machine.home / ".local/state/pathguard"
    assert [file for file in state.rglob("*") if file.is_file() and REAL.encode() in file.read_bytes()] == []
