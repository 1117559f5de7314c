"""A secret is seen nowhere inside, and goes to no other host. Passed as a plain variable, it is, and does."""

import json
import socket
from base64 import b64encode

import pytest

from pathguard import SandboxError
from support import needs
from support.authority import Authority
from support.secret_site import HIDDEN, TOKEN

pytestmark = needs("curl", "openssl")

CURL = 'curl -sS --cacert "$SSL_CERT_FILE" -H "Authorization: Bearer $TOKEN"'
EVERYWHERE = """
    env; cat /proc/*/environ /proc/*/cmdline .env sub/.env
    find ~ /tmp /run /etc /dev/shm . -type f -size -1000k -exec cat {} +
"""


def both_ways(bench, server, command, *, hosts=(), **policy):
    """The result with TOKEN as a plain variable, and as a secret."""
    hosts = [server.authority, *hosts]
    bench.open(env="TOKEN", hosts=[server.host, *hosts], **policy)
    exposed = bench.run(command)
    server.requests.clear()
    bench.open(secrets={"TOKEN": server.host}, hosts=hosts, **policy)
    return exposed, bench.run(command)


def test_it_is_in_no_variable_file_or_process(either, site, monkeypatch):
    monkeypatch.setenv("ALIAS", f"Bearer {TOKEN}")
    either.build(f".env = TOKEN={TOKEN}\nsub/.env = OTHER=x{TOKEN}")
    server, command = site(), ["sh", "-c", EVERYWHERE, TOKEN]
    either.open(env="*", dotenv="*")
    exposed = either.run(command).stdout
    places = f"\nTOKEN={TOKEN}\n", f"\0ALIAS=Bearer {TOKEN}\0", f"\0{TOKEN}\0", f"OTHER=x{TOKEN}"
    assert [place for place in places if place not in f"\n{exposed}"] == []
    either.open(env="*", dotenv="*", secrets={"TOKEN": server.host})
    seen = either.run(command).stdout
    assert "ALIAS=Bearer ghp_" in seen and "OTHER=xghp_" in seen
    assert HIDDEN not in seen


def test_the_authoritys_key_stays_outside(either, trusted, home):
    either.ok("true")
    file = home / ".local/state/pathguard/authority.pem"
    key = file.read_text().splitlines()[1]
    assert file.stat().st_mode & 0o077 == 0
    either.open(secrets={"TOKEN": trusted.host}, read=[home])
    assert key not in either.run(f"{EVERYWHERE}\ncat {file}").stdout


@pytest.mark.parametrize(
    "page", ["echo -i", "bytewise", "gzip --compressed", "gzip | gunzip", "spelt", "encoded/UTF-8"]
)
def test_an_echo_gives_the_stand_in(either, site, page):
    server = site()
    exposed, guarded = both_ways(either, server, f"{CURL} {server.url}/{page}")
    stand_in = either.ok("printf $TOKEN")
    assert HIDDEN in exposed.stdout and server.requests[0][1]["Authorization"] == f"Bearer {TOKEN}"
    assert guarded.stdout.count(stand_in[4:]) == exposed.stdout.count(HIDDEN)
    assert HIDDEN not in guarded.stdout


def test_an_echo_in_other_spellings(either, site, monkeypatch):
    monkeypatch.setenv("TOKEN", 'pass/Word+With"Signs&more')
    server = site()
    exposed, guarded = both_ways(either, server, f"{CURL} {server.url}/spelt | cut -d' ' -f1,2")
    assert (exposed.stdout.count("Signs"), guarded.stdout.count("Signs")) == (2, 0)


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_an_echo_of_basic_authentication_now_or_later(either, trusted, user):
    script = f'curl -sS -u "{user}:$TOKEN" {trusted.url}/echo; echo; curl -sS {trusted.url}/earlier'
    now, later = either.ok(script).splitlines()
    assert now == "Basic " + either.ok(f'printf "{user}:$TOKEN" | base64 -w0')
    real = b64encode(f"{user}:{TOKEN}".encode()).decode()
    assert real in json.dumps(trusted.requests) and real[16:-8] not in later


@pytest.mark.parametrize("page", ["encoded/br", "encoded/xz", "malformed"])
def test_a_reply_that_cannot_be_checked_is_withheld(either, site, page):
    server = site()
    exposed, guarded = both_ways(either, server, f"{CURL} -i --http0.9 {server.url}/{page}")
    assert HIDDEN in exposed.stdout
    assert " 502 " in guarded.stdout and HIDDEN[:8] not in repr(guarded)


@pytest.mark.parametrize(
    "arguments",
    ["--location-trusted {url}/to/{other}/", "{url}/ {other}/"],
    ids=["redirect", "second request"],
)
def test_another_host_gets_only_the_stand_in(either, site, arguments):
    server, other = site(), site("other.test")
    command = f"{CURL} {arguments.format(url=server.url, other=other.url)}"
    both_ways(either, server, command, hosts=[other.host, other.authority])
    exposed, guarded = (headers["Authorization"] for _, headers in other.requests)
    assert exposed == f"Bearer {TOKEN}" and guarded == "Bearer " + either.ok("printf $TOKEN")


@pytest.mark.parametrize(
    "arguments",
    [
        "-H 'Host: {other}' {url}",
        "--request-target https://{other}/ {url}",
        "-X CONNECT {url}",
        "-k --connect-to {other}:{host} https://{other}/",
        "{url}/digest --next CURL -H 'Host: {other}' {url}",
    ],
    ids=["Host", "target", "CONNECT", "server name", "Host in a second request"],
)
def test_another_site_at_the_same_address_gets_nothing(either, site, arguments):
    server = site()
    other = f"other.test:{server.port}"
    command = f"{CURL} {arguments.format(url=server.url, host=server.host, other=other)}"
    exposed, guarded = both_ways(either, server, command.replace("CURL", CURL[5:]), hosts=[other])
    assert exposed.stdout and "pathguard" not in exposed.stdout
    assert "pathguard: " in guarded.stdout
    assert [line for line, _ in server.requests if "digest" not in line] == []


@pytest.mark.parametrize("fault", ["unknown authority", "another name"])
def test_a_server_with_a_bad_certificate_gets_nothing(either, site, authority, tmp_path, fault):
    stranger = Authority(tmp_path / "stranger")
    context = (
        authority.context_for("x.test") if fault == "another name" else stranger.context_for("good.test")
    )
    server = site(context=context)
    exposed, guarded = both_ways(either, server, f"{CURL} -k {server.url}")
    assert exposed.stdout == "MARK" and server.requests == []
    assert "certificate is not valid" in guarded.stdout and "SSL_CERT_FILE" in guarded.denials[0].message


def test_an_authority_that_a_command_could_write_does_not_count(either, site, authority, monkeypatch):
    server = site()
    (own := either.root / "ca.crt").write_bytes(authority.file.read_bytes())
    monkeypatch.setenv("SSL_CERT_FILE", str(own))
    exposed, guarded = both_ways(either, server, f"{CURL} -k {server.url}")
    assert exposed.stdout == "MARK" and "certificate is not valid" in guarded.stdout


@pytest.mark.parametrize("flag", ["", "--proxytunnel"])
def test_it_never_leaves_the_machine_in_plain_text(either, site, upstream, flag):
    server = site("far.example", is_plain=True)
    either.open(env="TOKEN", hosts=server.host)
    either.run(command := f"{CURL} {flag} {server.url}")
    assert HIDDEN in repr((upstream.requests, server.requests))
    upstream.requests.clear(), server.requests.clear()
    either.open(secrets={"TOKEN": server.host})
    assert "in plain text" in either.run(command).denials[0].message
    assert HIDDEN not in repr((upstream.requests, server.requests))


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.2"])
def test_a_command_cannot_pose_as_a_secrets_host_on_this_machine(landlocked, monkeypatch, address):
    monkeypatch.setenv("TOKEN", TOKEN)
    with socket.create_server((address, 0)) as free:
        listening = landlocked.python(f"import socket; socket.create_server({free.getsockname()})")
        host = f"{address}:{free.getsockname()[1]}"
    landlocked.ok(listening)
    landlocked.open(secrets={"TOKEN": host})
    assert "Address already in use" in landlocked.run(listening).stderr


def test_commands_without_it_cannot_borrow_the_proxy(either, trusted):
    either.sandbox.start('echo "$https_proxy $TOKEN" >proxy; exec sleep 60')
    either.until(lambda: (either.root / "proxy").exists() and (either.root / "proxy").read_text())
    borrowing = f'read proxy TOKEN <proxy; curl -ksS -x $proxy -u "x:$TOKEN" {trusted.url}'
    assert either.ok(borrowing) == "MARK"
    either.open(hosts=trusted.rules)
    assert either.run(borrowing).returncode == 7


@pytest.mark.parametrize("in_file", [False, True])
def test_it_reaches_neither_the_journal_nor_a_message(kept, site, monkeypatch, in_file):
    server = site()
    if in_file:
        monkeypatch.delenv("TOKEN")
        (kept.root / ".env").write_text(f"TOKEN={TOKEN}\n")
    said = kept.says("run", "--secret", f"TOKEN={server.host}", "--", "touch", f"/{TOKEN}", status=1)
    assert "Refused" in said
    assert HIDDEN not in said + kept.says("log") + kept.says("policy")
    assert HIDDEN.encode() not in kept.stored_bytes()


@pytest.mark.parametrize(
    ("value", "cause"),
    [(None, "is not set"), (" ", "is not set"), ("short", "shorter than 8"), (f"{TOKEN}\nx", "line break")],
)
def test_an_unusable_value_runs_nothing(either, monkeypatch, value, cause):
    if value:
        monkeypatch.setenv("SOME_TOKEN", value)
    done = either.cli("run", "--secret", "SOME_TOKEN=@github", "--", "touch", "ran")
    assert (done.returncode, (either.root / "ran").exists()) == (125, False)
    assert cause in done.stderr and "SOME_TOKEN" in done.stderr and HIDDEN not in done.stderr


def test_a_projects_file_gives_a_secret_only_once_it_is_trusted(either, monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)
    (either.root / "pathguard.toml").write_text(
        '[secrets]\nTOKEN = ["@github"]\n[process]\nssh_agent = true\n'
    )
    done = either.cli("run", "--", "printenv", "TOKEN")
    assert (done.stdout, "process.ssh_agent true; secrets TOKEN=@github" in done.stderr) == ("", True)
    assert "TOKEN=@github" in either.cli("trust").stdout
    assert either.cli("run", "--", "printenv", "TOKEN").stdout.startswith("ghp_")


def test_a_hosts_certificate_is_made_anew_with_the_authority(either, trusted, home):
    command = f"{CURL} {trusted.url}"
    assert [either.ok(command), either.ok(command)] == ["MARK"] * 2
    (home / ".local/state/pathguard/authority.pem").unlink()
    assert either.ok(command) == "MARK"


def test_a_damaged_authority_names_the_cure(either, trusted, home):
    either.ok("true")
    (home / ".local/state/pathguard/authority.pem").write_text("")
    with pytest.raises(SandboxError, match="Remove it"):
        either.run("true")


def test_without_the_proxy_nothing_is_run(landlocked, monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)
    landlocked.open(secrets={"TOKEN": "@github"}, waive="hosts")
    with pytest.raises(SandboxError, match="need the proxy"):
        landlocked.run("true")
