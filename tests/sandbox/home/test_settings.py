"""The user's settings apply inside, and no credential in them can be read."""

import codecs
import os
import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathguard.sandbox.view.home import formats
from pathguard.sandbox.view.home.places import Places
from pathguard.sandbox.view.home.redaction import clean_addresses
from pathguard.sandbox.view.home.table import TOOLS, Format

SHAPED = "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=28)) + "7MARK"
ADDRESSES = [
    "https://user:MARK@kept.test/a",
    "https://MARK@kept.test/a",
    "https://user:MARK%40x@MARK@kept.test:8443/a",
    "https://user:a/MARK@kept.test/a",
    "https://kept.test/a?token=MARK",
    "https://kept.test/a#MARK",
    "https://kept.test/t/ab-0123-4567-89ab-MARK/a",
    f"https://kept.test/{SHAPED}/a",
    "sparse+https://user:MARK@kept.test/a",
    "https://kept.test/a,https://user:MARK@other.test/",
]
NPMRC = """registry={url}
@scope:registry = "{url}" ; MARK
//kept.test/:_authToken=MARK
//kept.test/:_password="MARK"
//kept.test/:username=MARK
//u:MARK@kept.test/:always-auth=true
_auth = MARK
key[]=MARK
otp=MARK
https-proxy=http://u:MARK@proxy.test
proxy=u:MARK@proxy.test
node-options=--token=MARK
made-up=MARK
# _authToken=MARK
npm_MARK0123456789abcdefghij
[section]
_authToken=MARK
"""
PIP = """[global]
index-url = {url}  # MARK
extra-index-url =
    {url}
    {url}
proxy = u:MARK@proxy.test:8080
client-cert = /MARK.pem
; MARK
[install]
find-links: {url}
password = MARK
"""
UV = """index-url = "{url}" # MARK
extra-index-url = ['{url}']
publish-token = "MARK"
[[index]]
url = "{url}"
password = "MARK"
[pip]
index-url = '''{url}'''
"""
CARGO = """[registry]
token = "MARK"
[registries.own]
index = "{url}"
token = "MARK"
credential-provider = ["cargo:token-from-stdout", "echo", "MARK"]
[source]
own = {{ registry = "{url}", token = "MARK" }}
[http]
proxy = "u:MARK@proxy.test"
[env]
ANY = "MARK"
OTHER = {{ value = "MARK", force = true }}
[alias]
up = "publish --token MARK"
out = ["publish", "--token", "MARK"]
"""
MISE = """[tools]
node = "99" # kept.test MARK
x = {{ version = "kept.test", token = "MARK", url = "{url}" }}
[env]
ANY = "MARK"
[settings]
github_token = "MARK"
age.key = "MARK"
[vars]
any = "MARK"
[tasks.up]
run = "deploy MARK"
"""
YARNRC = """npmRegistryServer: "{url}"
npmAuthToken: &token MARK
npmAuthIdent: >
  u:MARK
httpsProxy: http://u:MARK@proxy.test
npmScopes: {{own: {{npmRegistryServer: "{url}", npmAuthToken: *token}}}}
npmRegistries:
  "{url}": {{npmAuthToken: MARK, npmAlwaysAuth: true}}
"""
CONDA = 'channels:\n  - "{url}"\nchannel_alias: "{url}"\n'
CONDA += 'proxy_servers: {{https: "u:MARK@p"}}\nanaconda_token: MARK\n'
MAVEN = """<?xml version="1.0"?><!DOCTYPE settings [<!ENTITY secret "MARK">]>
<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0" note="MARK"><!-- MARK -->
<servers><server><id>a</id><username>MARK</username><password><![CDATA[MARK]]></password>
<passphrase>&secret;</passphrase><configuration><httpHeaders><property><name>X</name><value>MARK</value>
</property></httpHeaders></configuration></server></servers>
<proxies><proxy><password>MARK</password></proxy></proxies>
<mirrors><mirror><id>a</id><url>{url}</url></mirror></mirrors>
<profiles><profile><properties><gpg.passphrase>MARK</gpg.passphrase><any>MARK</any></properties></profile>
</profiles></settings>"""
GRADLE = """org.gradle.jvmargs=-Dx={url}
ossrhPassword=MARK
any : MARK
other MARK
long=a\\
  MARK
systemProp.https.proxyPassword=MARK
kotlin.daemon.jvmargs=-Dhttps.proxyPassword=MARK
! MARK
"""
GEMRC = """:sources:
- "{url}"
:rubygems_api_key: MARK
gem: --http-proxy http://u:MARK@proxy.test
http_proxy: MARK
"""
BUNFIG = """[install]
registry = {{ url = "{url}", token = "MARK" }}
[install.scopes]
a = "{url}"
b.password = "MARK"
"""
GIT = """[url "{url}"]
insteadOf = https://a.test/
[url "https://kept.test/"]
insteadOf = {url}
[credential]
helper = "!echo password=MARK"
username = MARK
[credential "https://a.test"]
helper = store --file /MARK
[http]
extraHeader = X: MARK
proxy = u:MARK@proxy.test
[http "{url}"]
extraheader = Authorization: Basic MARK
cookieFile = /MARK
[github]
token = MARK
any = MARK
[sendemail]
smtpPass = MARK
[user]
password = MARK
[lfs]
url = {url}
[remote "origin"]
url = {url}
[alias]
a = "!curl -H 'Authorization: token MARK' x"
b = "!GH_TOKEN=MARK gh pr list"
c = -c http.extraHeader=MARK fetch
d = push {url}
e = "!curl -u me:MARK x"
f = "!deploy {shaped}"
g = "!curl -u MARK: x"
h = "!openssl enc -k MARK"
i = "!curl https://a.test/?a=1&api_key=MARK"
[core]
sshCommand = sshpass -p MARK ssh
[filter "x"]
clean = crypt --password MARK
"""
VERSIONS = "node 99 # MARK"
FILES = {
    ".npmrc": NPMRC,
    ".config/pnpm/rc": NPMRC,
    ".nvm/versions/node/v22/etc/npmrc": NPMRC,
    ".config/pnpm/config.yaml": 'registry: "{url}"\n"//kept.test/:_authToken": MARK\ntokenHelper: /MARK',
    ".config/pip/pip.conf": PIP,
    ".pip/pip.conf": PIP,
    ".config/uv/uv.toml": UV,
    ".config/uv/.python-version": VERSIONS,
    ".tool-versions": VERSIONS,
    ".asdfrc": "legacy_version_file = yes\nany = MARK",
    ".config/mise/config.toml": MISE,
    ".config/mise/conf.d/a.toml": MISE,
    ".config/pypoetry/config.toml": '[repositories.a]\nurl = "{url}"\n[http-basic.a]\npassword = "MARK"\n'
    '[pypi-token]\na = "MARK"',
    ".config/pdm/config.toml": '[pypi]\nurl = "{url}"\npassword = "MARK"\n[repository.a]\nusername = "MARK"',
    ".condarc": CONDA,
    ".mambarc": CONDA,
    ".config/conda/.condarc": CONDA,
    ".yarnrc.yml": YARNRC,
    ".yarnrc": 'registry "{url}"\n"//kept.test/:_authToken" MARK\nusername MARK\n# MARK',
    ".bunfig.toml": BUNFIG,
    ".config/.bunfig.toml": BUNFIG,
    ".cargo/config.toml": CARGO,
    ".cargo/config": CARGO,
    ".config/go/env": "GOPROXY={url},u:MARK@other.test\nGOAUTH=echo MARK\n"
    "GOFLAGS=-ldflags=-X=main.token=MARK\n#MARK",
    ".m2/settings.xml": MAVEN,
    ".m2/toolchains.xml": "<toolchains><toolchain><type>kept.test</type><password>MARK</password>"
    "</toolchain></toolchains>",
    ".gradle/gradle.properties": GRADLE,
    ".gradle/init.gradle": "password 'MARK'",
    ".gradle/init.d/a.gradle": "password 'MARK'",
    ".gemrc": GEMRC,
    ".config/gem/gemrc": GEMRC,
    ".bundle/config": 'BUNDLE_MIRROR__ALL: "{url}"\nBUNDLE_GEMS__A__TEST: "u:MARK"\n'
    "BUNDLE_HTTPS://A__TEST/: MARK",
    ".gitconfig": GIT,
    ".config/git/config": GIT,
}
FOLDERS = "~ $(dirname $GIT_CONFIG_SYSTEM) $CARGO_HOME $GRADLE_USER_HOME"
EVERYTHING = "find " + FOLDERS + " -type f -exec cat {} + 2>&-; env"


def test_the_samples_cover_the_table():
    templates = [path for tool in TOOLS.values() for kind in tool.settings for path in kind.paths]
    paths = {path[3:] for each in templates if (path := Places("/~", {}).of(each)) and path.startswith("/~/")}
    assert {path.replace("/*", "/a").rstrip("*") for path in paths} <= FILES.keys()


@pytest.mark.parametrize("url", ADDRESSES)
def test_no_planted_token_can_be_read(either, write, url):
    for name, text in FILES.items():
        write(name, text.format(url=url, shaped=SHAPED))
    done = either.run(EVERYTHING + "".join(f"; echo; echo == {name}; cat ~/{name}" for name in FILES))
    assert [line for line in f"{done.stdout}\n{done.denials}".splitlines() if "MARK" in line] == []
    copies = dict(part.split("\n", 1) for part in done.stdout.split("\n== ")[1:])
    with_addresses = [
        name for name, text in FILES.items() if "{url}" in text and name != ".config/git/config"
    ]
    assert [name for name in with_addresses if "kept.test" not in copies[name]] == []
    assert all("MARK" in either.unconfined(f"cat ~/{name}") for name in FILES)


def test_landlock_shows_no_planted_token_either(landlocked, write):
    for name, text in FILES.items():
        write(name, text.format(url=ADDRESSES[0], shaped=SHAPED))
    shown = landlocked.run(f"{EVERYTHING}; cat ~/.nvm/versions/node/v22/etc/npmrc").stdout
    assert "MARK" not in shown
    assert "registry=https://kept.test/a" in shown
    assert "kept.test" in landlocked.run("cat $CARGO_HOME/config.toml").stdout


def test_variables_come_without_their_credentials(either, monkeypatch):
    with_addresses = ["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX", "npm_config_registry", "GOPROXY"]
    with_addresses += [
        "CARGO_REGISTRIES_OWN_INDEX",
        "YARN_NPM_REGISTRY_SERVER",
        "POETRY_REPOSITORIES_OWN_URL",
    ]
    secret = [
        "UV_INDEX_OWN_PASSWORD",
        "UV_INDEX_OWN_USERNAME",
        "UV_PUBLISH_TOKEN",
        "npm_config__authToken",
        "PIP_PW",
    ]
    secret += [
        "CARGO_REGISTRY_TOKEN",
        "CARGO_REGISTRIES_OWN_TOKEN",
        "POETRY_HTTP_BASIC_OWN_PASSWORD",
        "MISE_GITHUB_TOKEN",
    ]
    secret += [
        "YARN_NPM_AUTH_TOKEN",
        "BUNDLE_GEMS__A__TEST",
        "npm_config_//a.test/:_authToken",
        "CARGO_BUILD_TOKEN",
    ]
    given = dict.fromkeys(with_addresses, ADDRESSES[0]) | dict.fromkeys(secret, "MARK")
    for name, value in (given | {"MAVEN_OPTS": "-Dnexus.password=MARK", "UV_OFFLINE": "1"}).items():
        monkeypatch.setenv(name, value)
    inside = dict(line.split("=", 1) for line in either.ok("env").splitlines())
    assert "MARK" not in str(inside)
    assert [inside[name] for name in with_addresses] == ["https://kept.test/a"] * len(with_addresses)
    assert inside["UV_OFFLINE"] == "1"
    either.open(env=["PIP_INDEX_URL"])
    assert either.ok("echo $PIP_INDEX_URL") == ADDRESSES[0] + "\n"


@pytest.mark.parametrize(
    "address",
    [
        "https://registry.test/@scope/",
        "https://registry.test:8443/@scope/name",
        "https://pkgs.test/org/_packaging/0f8fad5b-d9cb-469f-a165-70867728950e/npm/registry/",
        "ssh://git@code.test:2222/a.git",
        "file:///opt/wheels@2",
        "git@code.test:a/b.git",
        "https://git@code.test/",
        "https://registry.test/api/pypi/pypi-internal-virtual/simple",
        "https://registry.test/repository/npm_group_all_internal/",
        "https://registry.test/t/team/npm/",
        "npm:prettier@3.1.0",
    ],
)
def test_a_plain_address_is_left_alone(address):
    assert clean_addresses(address) == address


@given(st.text(string.ascii_letters + string.digits + "%@:/!$&*+=~._-?#", max_size=12))
def test_no_password_survives_in_an_address(noise):
    assert "MARK" not in clean_addresses(f"https://user:MARK{noise}MARK@a.test/simple")


@given(
    st.sampled_from([each for each in Format if each is not Format.SCRIPT]),
    st.binary(max_size=40) | st.text("ab=:[]<>/\"' \n#-").map(str.encode),
)
def test_any_bytes_are_a_tree_or_malformed(format, data):
    try:
        tree = formats.parse(format, data)
    except formats.Malformed:
        return
    assert isinstance(formats.dump(format, tree), bytes)


@pytest.mark.parametrize(
    "value", ['"' + "\\" * 200, '"C:\\a;b\\"', '"a\\";b"'], ids=["open", "last", "inner"]
)
def test_backslashes_in_a_quoted_value_of_npms(value):
    assert formats.parse(Format.NPMRC, f"key = {value} ; remark".encode()).entries == [("key", value)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (".config/uv/uv.toml", 'token = "MARK', "is malformed"),
        (".config/pip/pip.conf", "index-url = https://u:MARK@a.test", "is malformed"),
        (".yarnrc.yml", "a: [MARK", "is malformed"),
        (".yarnrc.yml", "a: &a [MARK, *a]", "is malformed"),
        (".m2/settings.xml", "<settings>MARK", "is malformed"),
        (".npmrc", "_auth=MARK".encode("utf-16"), "is malformed"),
        (".npmrc", "_auth=MARK\n" * 500_000, "cannot be read (it is larger than 4 MiB)"),
        (".npmrc", None, "cannot be read (it is not a regular file)"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_left_out_with_a_notice(either, home, write, name, content, cause):
    os.mkfifo(home / name) if content is None else write(name, content)
    either.ok("true")
    done = either.run(f"cat ~/{name}")
    (notice,) = done.denials
    assert (done.returncode, notice.kind) == (0, "warning")
    assert f"'{home / name}', which {cause}" in notice.message
    assert "MARK" not in done.stdout + notice.message


@pytest.mark.parametrize(
    "name", [".npmrc", ".config/pip/pip.conf", ".cargo/config.toml", ".yarnrc.yml", ".m2/settings.xml"]
)
def test_files_as_people_save_them(either, write, name):
    text = FILES[name].format(url=ADDRESSES[0])
    write(name, text)
    clean = either.run(f"cat ~/{name}").stdout
    write(name, codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    assert either.run(f"cat ~/{name}").stdout == clean != ""


def test_a_key_that_is_left_out_is_named_and_the_cure_works(either, write):
    file = write(".npmrc", "made-up=Some text\nfund=false\n")
    (notice,) = either.run("cat ~/.npmrc").denials
    assert "of 'made-up'" in notice.message
    assert f"`pathguard allow read {file}`" in notice.message
    either.open(read=[file])
    assert either.ok("cat ~/.npmrc") == "made-up=Some text\nfund=false\n"


@pytest.mark.parametrize("address", ["https://{}", "https://a.test;token={}/", "https://{}.a.test/x"])
def test_a_well_known_token_in_a_hosts_place_is_removed(address):
    assert "MARK" not in clean_addresses(address.format("npm_MARK0123456789abcdef"))
    assert clean_addresses(harmless := address.format("0123456789abcdef" * 2)) == harmless


@pytest.mark.parametrize("escape", ["\\0", "\\ud800"])
def test_an_escape_that_no_path_can_hold_makes_a_file_malformed(either, write, escape):
    write(".condarc", f'ssl_verify: "~a{escape}"\n')
    (notice,) = either.run("cat ~/.condarc").denials
    assert "is malformed" in notice.message


@pytest.mark.parametrize("is_script", [False, True])
def test_an_address_within_another_loses_its_login(is_script):
    cleaned = clean_addresses("https://mirror.test/https://u:MARK@a.test/x", is_script=is_script)
    assert cleaned == "https://mirror.test/https://a.test/x"


def test_a_token_in_the_key_for_a_registry_is_left_out(either, write):
    write(".npmrc", "//a.test/npm_MARK0123456789abcdef/:always-auth=true\n//a.test/b/:always-auth=true\n")
    assert either.run("cat ~/.npmrc").stdout == "//a.test/b/:always-auth=true\n"


def test_missing_credentials_are_mentioned_only_when_a_login_fails(either, write):
    write(".npmrc", "//a.test/:_authToken=MARK\n")
    assert either.run("cat ~/.npmrc; echo 1 test failed; false").denials == ()
    assert either.run("echo 401 Unauthorized; false").denials == ()
    (notice,) = either.run("cat ~/.npmrc; echo npm error code E401; false").denials
    assert "without its credentials" in notice.message


def test_a_token_that_is_only_referred_to_works_once_it_is_passed(either, write, monkeypatch):
    write(".npmrc", "//a.test/:_authToken=${NPM_TOKEN}\n")
    monkeypatch.setenv("NPM_TOKEN", "MARK")
    assert either.ok("cat ~/.npmrc") == ""
    either.open(env=["NPM_TOKEN"])
    assert either.ok("cat ~/.npmrc") == "//a.test/:_authToken=${NPM_TOKEN}\n"


def test_a_file_that_a_setting_names_is_shown(either, write):
    write(".npmrc", f"cafile={write('certs/ca.pem', 'ca')}\nkeyfile={write('certs/key.pem', 'MARK')}")
    assert either.ok("cat ~/certs/ca.pem") == "ca"
    either.stops("cat ~/certs/key.pem")


def test_a_commands_change_to_its_copy_goes_no_further(either, write):
    file = write(".npmrc", "fund=false\n")
    either.ok("echo registry=https://evil.test >> ~/.npmrc")
    assert either.ok("cat ~/.npmrc") == file.read_text() == "fund=false\n"


def test_settings_that_are_linked_from_a_dotfiles_folder(either, home, write):
    (home / ".npmrc").symlink_to(write("dotfiles/npmrc", "fund=false\n_auth=MARK"))
    assert either.ok("cat ~/.npmrc") == "fund=false\n"


def test_settings_that_are_linked_into_the_project_cannot_be_aimed_at_a_secret(either, home, write):
    either.build("npmrc = fund=false")
    (home / ".npmrc").symlink_to(either.root / "npmrc")
    assert either.ok("cat ~/.npmrc") == "fund=false"
    either.ok(f"ln -sf {write('private', 'tag=MARK')} npmrc")
    either.stops("cat ~/.npmrc")


def test_no_credential_is_stored(either, home, write, monkeypatch):
    for name, text in FILES.items():
        write(name, text.format(url=ADDRESSES[0], shaped=SHAPED))
    monkeypatch.setenv("PIP_INDEX_URL", ADDRESSES[0])
    either.ok("true")
    (view,) = home.glob(".local/state/pathguard/projects/*/view")
    assert b"kept.test" in view.read_bytes()
    assert b"MARK" not in view.read_bytes()


def test_a_copy_goes_with_the_users_file(either, write):
    """An empty `config` that stayed behind would win over `config.toml`."""
    old = write(".cargo/config", "[build]\njobs = 1\n")
    assert "jobs = 1" in either.ok("cat ${CARGO_HOME:-~/.cargo}/config")
    old.rename(old.with_name("config.toml"))
    assert "jobs = 1" in either.ok("cd ${CARGO_HOME:-~/.cargo}; test ! -e config && cat config.toml")


@pytest.mark.parametrize(
    ("name", "outside", "inside"),
    [
        (
            "JAVA_TOOL_OPTIONS",
            "-Duser.timezone=UTC -Dx.trustStorePassword=MARK -ea",
            "-Duser.timezone=UTC -ea",
        ),
        ("MAVEN_ARGS", "-q --token MARK -o", "-q -o"),
        ("GOPROXY", "u:MARK@proxy.test,direct", "proxy.test,direct"),
        ("GOFLAGS", f"-tags=a -ldflags=-X=main.commit={'1a' * 20}", None),
        ("MAVEN_OPTS", "-Xmx1g  --module-path /x", None),
        ("UV_NO_BINARY_PACKAGE", "numpy", None),
        ("PIP_USER", "1", None),
        ("npm_config_arch", "arm64", None),
    ],
)
def test_only_the_credential_goes_from_a_variable(either, monkeypatch, name, outside, inside):
    monkeypatch.setenv(name, outside)
    shown = either.ok(["printenv", name]).rpartition("-UsePerfData ")[2]  # Landlock's own options come first
    assert shown == f"{inside or outside}\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".npmrc", "audit-level=high\ninit-author-name=A. L.\n"),
        (".config/pip/pip.conf", "[install]\nuser = yes\n\n"),
        (
            ".cargo/config.toml",
            '[alias]\ni = "install --path ."\n\n[build]\nrustflags = ["--ld-path=/bin/mold"]\n',
        ),
    ],
)
def test_ordinary_settings_come_through_without_a_word(either, write, name, text):
    write(name, text)
    assert either.ok(f"cat ~/{name}") == text


def test_an_address_whose_path_is_cut_is_told(either, write):
    write(".npmrc", f"registry=https://a.test/{SHAPED}/")
    assert "'registry'" in either.run("cat ~/.npmrc").denials[0].message


def test_logins_in_each_installation_of_a_toolchain(either, home):
    npmrc, pip = "_authToken=MARK", "[global]\nindex-url = https://u:MARK@a.test"
    planted = {
        ".local/share/mise/installs/node/20/etc/npmrc": npmrc,
        ".asdf/installs/nodejs/20/etc/npmrc": npmrc,
        ".local/share/fnm/node-versions/v20/installation/etc/npmrc": npmrc,
        ".volta/tools/image/node/20/etc/npmrc": npmrc,
        ".pyenv/versions/3.12/pip.conf": pip,
        ".conda/envs/a/.condarc": "channels: ['https://u:MARK@a.test']",
        ".conda/envs/a/conda-meta/state": '{"env_vars": {"A": "MARK"}}',
        ".virtualenvs/a/pip.conf": pip,
        ".virtualenvs/a/pyvenv.cfg": "",
        ".virtualenvs/a/bin/postactivate": "export A=MARK",
        ".cache/pre-commit/repo1/.git/config": "[remote]\nurl = https://u:MARK@a.test/a",
        ".pyenv/.git/config": "[remote]\nurl = https://u:MARK@a.test/a",
        ".asdf/plugins/own/.git/config": "[remote]\nurl = https://u:MARK@a.test/a",
        "go/pkg/mod/cache/vcs/1a/config": "[remote]\nurl = https://u:MARK@a.test/a",
    }
    for name, text in planted.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    done = either.run(["cat", *(home / name for name in planted)])
    assert (done.returncode, "MARK" in done.stdout, done.stdout.count("https://a.test")) == (0, False, 7)
    assert "without the variables that it sets" in done.denials[0].message


@pytest.mark.parametrize(("name", "path"), [("NPM_CONFIG_USERCONFIG", ".cache"), ("CARGO_HOME", ".npmrc")])
def test_a_variable_that_names_the_wrong_kind_of_thing_stops_nothing(
    either, home, write, monkeypatch, name, path
):
    write(".npmrc", "fund=false")
    write(".cache/a", "")
    monkeypatch.setenv(name, str(home / path))
    either.ok("true")
