"""Real programs use a secret."""

import hashlib
import os
import re
import textwrap

import pytest

from support import needs
from support.secret_site import HIDDEN, TOKEN

pytestmark = needs("curl", "openssl")

CURL = 'curl -fsS -H "Authorization: Bearer $TOKEN"'
PYTHON = """
import os, urllib.request as u
request = u.Request("URL", headers={"Authorization": "token " + os.environ["TOKEN"]})
print(end=u.urlopen(request).read().decode())
"""
NODE = """
fetch("URL", {headers: {Authorization: "Bearer " + process.env.TOKEN}}).then(r => r.text())
  .then(text => process.stdout.write(text))
"""


@pytest.mark.parametrize(
    "command",
    [
        f"{CURL} URL",
        'curl -fsS -u "someone:$TOKEN" URL',
        f"{CURL} --noproxy '*' URL",
        f"{CURL} --http1.0 --no-alpn URL",
        f"python3 -c '{PYTHON}'",
        pytest.param(f"node -e '{NODE}'", marks=needs("node")),
    ],
    ids=["curl", "Basic", "without the proxy", "HTTP/1.0", "Python", "Node"],
)
def test_a_program_is_let_in(either, trusted, command):
    assert either.ok(command.replace("URL", trusted.url)) == "MARK"


def test_the_stand_in_has_the_same_shape_and_is_of_no_use_elsewhere(either, trusted):
    stand_in = either.ok("printf $TOKEN")
    assert re.fullmatch(rf"ghp_[A-Za-z0-9]{{{len(HIDDEN)}}}", stand_in) and stand_in != TOKEN
    assert either.ok("printf $TOKEN") == stand_in
    either.open(hosts=trusted.rules, set={"TOKEN": stand_in})
    assert "401" in either.run(f"{CURL} --cacert $SSL_CERT_FILE {trusted.url}").stderr


@needs("git")
@pytest.mark.parametrize("user", ["", "ada@"])
def test_git_pushes_and_fetches(either, trusted, pages, user):
    either.unconfined("git init -q --bare remote.git", cwd=pages)
    (either.root / "large").write_bytes(os.urandom(3 << 20))  # git sends this in chunks
    url = f"https://{user}{trusted.host}/remote.git"
    either.ok(
        f"git init -q; git add .; git commit -qm one; git remote add origin {url}; git push -q -u origin main"
    )
    assert either.unconfined("git log --format=%s", cwd=pages / "remote.git") == "one\n"
    either.ok(f"git fetch -q && git clone -q {url} $TMPDIR/copy && cmp large $TMPDIR/copy/large")
    either.open(hosts=trusted.rules, set={"GIT_SSL_CAINFO": os.environ["SSL_CERT_FILE"]})
    assert "could not read" in either.run("git fetch").stderr


@pytest.mark.parametrize("file", [".env", ".env.local"])
@pytest.mark.parametrize("line", [f"TOKEN={TOKEN}\n", f'\ufeffexport TOKEN = "{TOKEN}" # mine\r\n'])
def test_the_value_comes_from_the_masked_env_file(either, trusted, monkeypatch, file, line):
    monkeypatch.delenv("TOKEN")
    (either.root / file).write_text(line)
    assert either.ok(f"{CURL} {trusted.url}") == "MARK"
    assert either.ok(f"unset TOKEN; . ./{file}; {CURL} {trusted.url}") == "MARK"
    assert HIDDEN not in either.ok(f"cat {file}")


def test_an_event_is_passed_on_before_the_next_is_sent(either, trusted):
    process = either.sandbox.start(f"{CURL} -N {trusted.url}/events", text=True)
    either.until(lambda: process.read()[0] == "data: first\n\n")
    trusted.resume.set()
    assert process.wait(60).stdout.count("data: ") == 2


def test_large_bodies_arrive_whole(either, trusted, pages):
    data = os.urandom(40 << 20)
    (pages / "large").write_bytes(data)
    script = f"""
        {CURL} -o $TMPDIR/large {trusted.url}/large; sha256sum <$TMPDIR/large | head -c 64
        {CURL} --data-binary @$TMPDIR/large {trusted.url}/digest
        {CURL} -X POST -T - {trusted.url}/digest <$TMPDIR/large
    """
    assert either.ok(script) == hashlib.sha256(data).hexdigest() * 3


def test_a_connection_is_kept_alive_and_survives_the_servers_closing(either, trusted):
    assert either.ok(f"{CURL} {trusted.url} {trusted.url} {trusted.url}") == "MARK" * 3
    assert len(trusted.lines) == 1
    assert either.ok(f"{CURL} {trusted.url}/close --rate 5/s {trusted.url}") == "closedMARK"


@needs("node")
def test_a_websocket(either, trusted):
    script = f"""
        const socket = new WebSocket("wss://{trusted.host}/socket",
                                     {{headers: {{Authorization: "Bearer " + process.env.TOKEN}}}})
        socket.onopen = () => socket.send("hello")
        socket.onmessage = ({{data}}) => {{
            console.log(data.size ?? data.replace(process.env.TOKEN, "STAND-IN"))
            if (data == "hello") socket.close(1000)
        }}
        socket.onclose = ({{code}}) => console.log(code)
    """
    output = either.ok(["node", "--experimental-websocket", "--no-warnings", "-e", textwrap.dedent(script)])
    assert output.splitlines() == ["Bearer STAND-IN", str(1 << 20), "hello", "1000"]
    ((_, headers),) = trusted.requests
    assert headers["Authorization"] == f"Bearer {TOKEN}"
    assert "sec-websocket-extensions" not in map(str.lower, headers)


def test_through_the_users_proxy(either, site, upstream):
    server = site("far.example")
    either.open(secrets={"TOKEN": server.host})
    assert either.ok(f"{CURL} {server.url}/close --rate 5/s {server.url}") == "closedMARK"
    assert len(upstream.requests) == 2 and HIDDEN.encode() not in b"".join(upstream.requests)


@pytest.mark.parametrize("is_plain", [True, False])
def test_a_server_on_this_machine(either, site, is_plain):
    server = site("localhost", is_plain=is_plain, address="127.0.0.1")
    either.open(secrets={"TOKEN": server.host})
    by_address = server.url.replace("localhost", "127.0.0.1")
    assert either.ok(f"{CURL} {server.url} {by_address}") == "MARKMARK"


def test_another_host_is_tunnelled_unopened_and_the_users_roots_still_hold(either, site):
    server, other = site(), site("other.test")
    either.open(secrets={"TOKEN": server.host}, hosts=[other.host, server.authority, other.authority])
    issuers = [either.run(f"curl -sSv {each.url}").stderr for each in (server, other)]
    assert "issuer: CN=pathguard" in issuers[0] and "issuer: CN=tests" in issuers[1]
    assert len(other.requests) == 1


def test_a_program_with_roots_of_its_own_is_told_why(either, trusted, authority):
    result = either.run(f"{CURL} --cacert {authority.file} {trusted.url}")
    assert result.returncode and not trusted.requests
    assert "has to trust the certificates in $SSL_CERT_FILE" in result.denials[0].message
