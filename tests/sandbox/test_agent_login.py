"""The desk that answers an agent's refresh, with no server behind it. See also tests/real_agents."""

import json
import os
import time

import pytest

from pathguard.agents.inside import logins, refresh
from pathguard.agents.inside.logins import Login
from pathguard.agents.inside.profiles import PROFILES
from pathguard.agents.inside.tokens import Tokens
from pathguard.policy.hosts import Endpoint
from pathguard.sandbox.secrets.wallet import Call, Wallet

(OAUTH,) = (file.oauth for file in PROFILES["claude"].files if file.oauth)
TOKEN_HOST = Endpoint("platform.claude.com", 443)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "login.json"


def log_in(file, access):
    tokens = {
        "accessToken": access,
        "refreshToken": "refresh-token",
        "expiresAt": (time.time() + 3000) * 1000,
    }
    file.write_text(json.dumps(document := {"claudeAiOauth": tokens}))
    return document


@pytest.fixture
def login(file):
    tokens = Tokens.of(log_in(file, "first-token"), OAUTH)
    return Login(str(file), OAUTH, tokens, [Endpoint("a.test", 443)], Wallet(), [])


def test_the_time_left_is_that_of_the_moment(login, file, monkeypatch):
    monkeypatch.setattr(logins, "stamp_of", lambda _: "as of a file that is no longer new")
    login.conceal_in(copy := log_in(file, "from-another-party"))
    login.follow()
    later = time.time() + 1000
    monkeypatch.setattr(time, "time", lambda: later)
    body = json.dumps({"refresh_token": copy["claudeAiOauth"]["refreshToken"]}).encode()
    status, reply = login.answer(Call(TOKEN_HOST, [], body, None, None))
    assert status == 200 and 1800 < json.loads(reply)["expires_in"] <= 2000


@pytest.mark.parametrize(
    ("token", "is_taken"), [("second-token", True), ("two\nlines of it", False), ("short", False)]
)
def test_a_changed_token_is_held_to_the_same_rules_as_the_first(login, file, token, is_taken):
    log_in(file, token)
    login.follow()
    assert login.value_to_send().decode() == (token if is_taken else "first-token")


@pytest.mark.parametrize(
    "target", ["/v1/oauth/token?a", "/v1/oauth/token/", "//v1/a/../oauth/./%54oken", "/v1/oauth;a/token;b"]
)
def test_no_spelling_of_the_tokens_path_goes_around_the_desk(login, target):
    assert login.claims(TOKEN_HOST, target.encode())
    assert not login.claims(TOKEN_HOST, target.replace("v1", "v2").encode())


def test_the_lock_does_not_look_abandoned_behind_a_slow_server(file, monkeypatch):
    monkeypatch.setattr(refresh, "_STALE_LOCK_SECONDS", 0.04)
    lock = file.with_name(OAUTH.lock.value)
    with refresh._turn(refresh.Job(str(file), OAUTH, "", {}, True, {}, None)):
        os.utime(lock, (0, 0))
        while not lock.stat().st_mtime:
            time.sleep(0.005)
    assert not lock.exists()
