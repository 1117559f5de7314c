"""A login in a registry's settings works for that registry, once its host is allowed."""

from base64 import b64encode

import pytest

from support import needs
from support.secret_site import HIDDEN, TOKEN, login_in

pytestmark = needs("curl", "openssl")

PAIR = b64encode(f"ada:{TOKEN}".encode()).decode()


def written(home, name, text, server):
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    (home / name).write_text(text.replace("HOST", server.host))


@needs("npm")
@pytest.mark.parametrize(
    "login",
    [
        f"//HOST/:_authToken={TOKEN}",
        "//HOST/:_authToken=${TOKEN}",
        f"//HOST/:_auth={PAIR}",
        f'//HOST/:username=ada\n//HOST/:_password="{b64encode(TOKEN.encode()).decode()}"',
    ],
    ids=["token", "variable", "pair", "password"],
)
def test_npm(either, site, npm_package, home, login):
    npm_package((server := site()).url)
    written(
        home,
        ".npmrc",
        f"registry=https://HOST/\n{login}\n//other.test/:_authToken=npm_{HIDDEN[::-1]}\n",
        server,
    )
    either.open(hosts=server.rules)
    assert either.ok("npm install -s --no-audit --no-update-notifier tiny && ls node_modules") == "tiny\n"
    assert {login_in(headers["authorization"]).removeprefix("ada:") for _, headers in server.requests} == {
        TOKEN
    }
    copy = either.ok("cat ~/.npmrc")
    assert "other.test" not in copy and HIDDEN not in copy and PAIR not in copy


@needs("/usr/bin/pip3")
@pytest.mark.parametrize("login", [f"ada:{TOKEN}", TOKEN, f"{TOKEN}:x"])
@pytest.mark.parametrize("place", ["file", "variable"])
def test_pip(either, site, index, home, monkeypatch, login, place):
    server = site()
    for name in ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    if place == "file":
        written(home, ".config/pip/pip.conf", f"[global]\nindex-url = https://{login}@HOST/\n", server)
    else:
        monkeypatch.setenv("PIP_INDEX_URL", f"https://{login}@{server.host}/")
    either.open(hosts=server.rules)
    install = (
        "pip3 install -q --disable-pip-version-check --no-input --retries 0 -t lib tiny && cat lib/tiny.py"
    )
    assert either.run(install).stdout == "MARK"
    assert HIDDEN not in either.run("env; pip3 config list").stdout


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".yarnrc.yml", f'npmRegistries:\n  "//HOST":\n    npmAuthToken: {TOKEN}\n'),
        (
            ".yarnrc.yml",
            f"npmScopes:\n  mine:\n    npmRegistryServer: https://HOST\n    npmAuthIdent: ada:{TOKEN}\n",
        ),
        (".bunfig.toml", f'[install]\nregistry = {{url = "https://HOST", token = "{TOKEN}"}}\n'),
        (".config/uv/uv.toml", f'[[index]]\nurl = "https://ada:{TOKEN}@HOST/simple"\n'),
        (".cargo/config.toml", f'[registries.mine]\nindex = "sparse+https://HOST/"\ntoken = "{TOKEN}"\n'),
        (".config/go/env", f"GOPROXY=https://ada:{TOKEN}@HOST,direct\n"),
        (".gemrc", f":sources:\n- https://ada:{TOKEN}@HOST/\n"),
    ],
)
def test_other_tools_get_a_stand_in_that_works(either, site, home, name, text):
    written(home, name, text, server := site())
    either.open(hosts="other.test")
    assert "ghp_" not in either.run(f"cat ~/{name}").stdout
    either.open(hosts=server.rules)
    use = f'curl -fsS -u "ada:$(grep -o "ghp_[0-9A-Za-z]*" ~/{name})" {server.url}'
    assert either.ok(use) == "MARK"
    assert HIDDEN not in either.ok(f"cat ~/{name}")


def test_bundler_names_its_host_in_the_key(either, home):
    (home / ".bundle").mkdir()
    (home / ".bundle/config").write_text(
        f'BUNDLE_GEMS__GOOD__TEST: "ada:{TOKEN}"\nBUNDLE_BAD__TEST: "bob:{TOKEN}"\n'
    )
    either.open(hosts="gems.good.test")
    copy = either.run("cat ~/.bundle/config").stdout
    assert "ada:ghp_" in copy and "bob" not in copy and HIDDEN not in copy


def test_a_password_that_no_header_can_carry_is_left_out_beside_a_token(either, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"https://{TOKEN}:password-of-mine%01@good.test/simple")
    either.open(hosts="good.test")
    assert either.ok("printenv PIP_INDEX_URL") == "https://good.test/simple\n"


@pytest.mark.parametrize("user", [f"https://a.test/{TOKEN}", f"ada:{HIDDEN}@good.test"])
def test_a_credential_in_a_users_name_stays_outside(either, home, user):
    (home / ".npmrc").write_text(f"//good.test/:username={user}\n//good.test/:_authToken={TOKEN}\n")
    either.open(hosts="good.test")
    copy = either.run("cat ~/.npmrc").stdout
    assert "_authToken=ghp_" in copy and HIDDEN not in copy


def test_no_login_is_stored_and_none_is_for_plain_text(either, site, home):
    written(
        home, ".npmrc", f"//HOST/:_authToken={TOKEN}\nregistry=http://ada:{TOKEN}@HOST/\n", server := site()
    )
    either.open(hosts=server.rules)
    copy = either.run("cat ~/.npmrc").stdout
    assert "_authToken=ghp_" in copy and f"registry=http://{server.host}/" in copy
    state = b"".join(file.read_bytes() for file in (home / ".local/state").rglob("*") if file.is_file())
    assert b"registry=" in state and HIDDEN.encode() not in state


@pytest.mark.parametrize("user", ["\udceb", "%EB"])
def test_a_users_name_that_is_not_utf8_keeps_its_bytes(either, monkeypatch, user):
    monkeypatch.setenv("PIP_INDEX_URL", f"https://{user}:password-of-mine@good.test/simple")
    either.open(hosts="good.test")
    seen = either.ok("printenv PIP_INDEX_URL")
    assert seen.startswith("https://%EB:") and "password-of-mine" not in seen
