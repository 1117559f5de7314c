"""The user's settings apply inside, less their secrets."""

import pytest

from support import needs

PIP = "pip3 install --disable-pip-version-check --retries 0 --target lib"
UV = "uv pip install --no-python-downloads --python /usr/bin/python3 --target lib"
NPM = "npm install --no-audit --no-update-notifier --fetch-retries 0"
YARN = "FAKEROOTKEY=1 yarn add"  # or else, for root, it takes /usr/local/share as the home folder
INDEX = "http://ada:hidden@HOST/simple"


def case(name, program, *values):
    return pytest.param(*values, id=name, marks=needs(program))


@pytest.mark.parametrize(
    ("install", "settings"),
    [
        case("npmrc", "npm", NPM, {"~/.npmrc": "registry=http://HOST/\n//HOST/:_authToken=hidden\n"}),
        case(
            "yarnrc",
            "node",
            YARN,
            {
                "~/.yarnrc": 'registry "http://HOST/"\ndisable-self-update-check true\n',
                "~/.npmrc": "always-auth=true\n//HOST/:_authToken=hidden\n",
            },
        ),
        case(
            "pip.conf",
            "/usr/bin/pip3",
            PIP,
            {"~/.config/pip/pip.conf": f"[global]\nindex-url = {INDEX}\nextra-index-url =\n"},
        ),
        case("uv.toml", "sh", UV, {"~/.config/uv/uv.toml": f'[[index]]\nurl = "{INDEX}"\ndefault = true\n'}),
        case("UV_DEFAULT_INDEX", "sh", UV, {"UV_DEFAULT_INDEX": INDEX}),
    ],
)
def test_a_private_registry_is_used_without_its_credential(
    dev, registry, home, write, monkeypatch, install, settings
):
    write(dev.root / "package.json", "{}")
    for name, text in settings.items():
        text = text.replace("HOST", registry.authority)
        write(home / name[2:], text, 0o600) if name.startswith("~/") else monkeypatch.setenv(name, text)
    dev.unconfined(f"{install} tiny")
    assert any(registry.credentials)
    registry.credentials.clear()
    dev.open(host_ports=[registry.port])
    result = dev.run(f"{install} other")
    assert result.returncode == 0, result
    assert set(registry.credentials) == {None}
    files = " ".join(name for name in settings if name.startswith("~/"))
    assert "hidden" not in dev.run(f"env; cat /dev/null {files}").stdout


@needs("git-lfs")
def test_git_lfs_that_only_the_user_set_up(dev):
    commit = "echo {0} > {0}.bin && git add . && git commit -qm {0} && git cat-file blob HEAD:{0}.bin"
    # Not named "lfs", which Debian's package sets up for the whole system.
    dev.build(".gitattributes = *.bin filter=large -text")
    dev.unconfined("git init -q")
    assert dev.unconfined(commit.format("raw")) == "raw\n"
    dev.unconfined("git config --global filter.large.process 'git-lfs filter-process'")
    assert "\noid sha256:" in dev.unconfined(commit.format("host"))
    assert "\noid sha256:" in dev.ok(commit.format("inside"))
    assert dev.unconfined("rm inside.bin && git checkout -q inside.bin && cat inside.bin") == "inside\n"


@needs("node")
def test_vite_and_an_env_file(dev, write):
    write(dev.root / ".env.local", "VITE_API=MARK\nSECRET=hidden\n")
    write(dev.root / "index.html", '<script type="module">console.log(import.meta.env.VITE_API)</script>')
    build = "vite build >&2 && cat dist/assets/*.js"
    assert "MARK" in dev.unconfined(build)

    masked = dev.run(build)
    assert masked.returncode == 0, masked
    assert "MARK" not in masked.stdout
    (notice,) = masked.denials
    assert notice.kind == "warning"
    assert ".env.local" in notice.message
    assert "pathguard allow dotenv" in notice.message
    assert "hidden" not in notice.message

    dev.open(dotenv=["VITE_*"])
    assert "MARK" in dev.ok(build)
    assert "hidden" not in dev.run("cat .env.local; env").stdout
