"""What the user installed on the host works inside, with no network."""

import hashlib
import json
import os

import pytest

from support import needs
from support.manual import TOP


def works_on_both_sides(dev, command):
    assert dev.unconfined(command) == "MARK\n"
    assert dev.ok(command) == "MARK\n"


def test_poetry(dev, registry, home, write):
    write(dev.root / "poetry.toml", "keyring.enabled = false")
    write(
        dev.root / "pyproject.toml",
        f"""
        [tool.poetry]
        package-mode = false
        dependencies = {{python = ">=3.9", tiny = "1.0.0"}}
        source = [{{name = "own", url = "{registry.url}/simple", priority = "primary"}}]
        """,
    )
    dev.unconfined("poetry install")
    registry.stop()
    assert list(home.glob(".cache/pypoetry/virtualenvs/*/lib/*/site-packages/tiny.py"))
    works_on_both_sides(dev, "poetry run python -m tiny")


@needs("git")
def test_pre_commit(dev, home, write):
    hooks = dev.top / "hooks"
    write(hooks / "mark", "#!/bin/sh\necho MARK\n", 0o755)
    hook = {"id": "mark", "name": "mark", "entry": "mark", "language": "script", "verbose": True}
    write(hooks / ".pre-commit-hooks.yaml", json.dumps([hook]))
    dev.unconfined("git init -q && git add . && git commit -qm one && git tag v1", cwd=hooks)
    config = {"repos": [{"repo": str(hooks), "rev": "v1", "hooks": [{"id": "mark"}]}]}
    write(dev.root / ".pre-commit-config.yaml", json.dumps(config))
    dev.unconfined(f"git init -q && pre-commit install --install-hooks && rm -rf {hooks}")
    assert list(home.glob(".cache/pre-commit/repo*/mark"))
    works_on_both_sides(dev, "echo >> a.txt && git add . && git commit -qm more 2>&1 | grep -x MARK")
    assert dev.unconfined("git rev-list --count HEAD") == "2\n"
    # It takes the unstaged edits away while it runs, and one of them is to a protected file.
    dev.unconfined("echo old > .mcp.json && git add . && git commit -qm protected")
    dev.unconfined("echo mine | tee .mcp.json a.txt; touch b.txt; git add b.txt")
    assert dev.run("git commit -qm last").returncode == 0
    assert dev.unconfined("cat .mcp.json a.txt; git status -s") == "mine\nmine\n M .mcp.json\n M a.txt\n"


@needs("/usr/bin/go")
def test_go_modules(dev, registry, home, write):
    module = "example.test/tiny"
    files = {"go.mod": f"module {module}\n", "tiny.go": 'package tiny\nconst Word = "MARK"\n'}
    registry.put(f"{module}/@v/v1.0.0.info", '{"Version": "v1.0.0"}')
    registry.put(f"{module}/@v/v1.0.0.mod", files["go.mod"])
    registry.put_zip(f"{module}/@v/v1.0.0.zip", {f"{module}@v1.0.0/{name}": files[name] for name in files})
    write(dev.root / "go.mod", f"module app\ngo 1.18\nrequire {module} v1.0.0\n")
    write(dev.root / "main.go", f'package main\nimport "{module}"\nfunc main() {{ println(tiny.Word) }}\n')
    dev.unconfined(f"go env -w GOPROXY={registry.url} GOSUMDB=off && go mod tidy")
    registry.stop()
    assert (home / f"go/pkg/mod/{module}@v1.0.0").is_dir()
    works_on_both_sides(dev, "go run . 2>&1")


@needs("/usr/bin/cargo", "git")
@pytest.mark.parametrize("folder", [".cargo", "moved/cargo"])
def test_cargo_crates(dev, registry, home, write, monkeypatch, folder):
    if folder != ".cargo":
        monkeypatch.setenv("CARGO_HOME", str(home / folder))
    package = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    files = {"Cargo.toml": package.format("tiny"), "src/lib.rs": 'pub const WORD: &str = "MARK";'}
    crate = registry.put_tar("crates/tiny/1.0.0/download", {f"tiny-1.0.0/{n}": files[n] for n in files})
    entry = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}}
    index = dev.top / "index"  # in git, since Debian 12's Cargo is older than sparse indexes
    write(index / "ti/ny/tiny", json.dumps(entry | {"cksum": hashlib.sha256(crate).hexdigest()}))
    write(index / "config.json", json.dumps({"dl": f"{registry.url}/crates"}))
    dev.unconfined("git init -q && git add . && git commit -qm one", cwd=index)
    write(
        home / folder / "config.toml",
        f'[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "{index.as_uri()}"\n',
    )
    write(dev.root / "Cargo.toml", package.format("app") + '[dependencies]\ntiny = "1"\n')
    write(dev.root / "src/main.rs", 'fn main() { println!("{}", tiny::WORD) }')
    dev.unconfined(f"cargo fetch && rm -rf {index}")
    registry.stop()
    assert list((home / folder).glob("registry/cache/*/tiny-1.0.0.crate"))
    works_on_both_sides(dev, "rm -rf target && cargo run -q --offline")


@needs("/usr/bin/gem")
def test_user_gems(dev, home, write):
    write(dev.top / "gem/lib/tiny.rb", "puts 'MARK'")
    write(
        dev.top / "gem/tiny.gemspec",
        "Gem::Specification.new('tiny', '1') { |s| s.summary = s.author = 'x'; s.files = ['lib/tiny.rb'] }",
    )
    dev.unconfined("gem build tiny.gemspec && gem install -lN --user-install tiny-1.gem", cwd=dev.top / "gem")
    assert list(home.rglob("tiny.rb"))
    works_on_both_sides(dev, "ruby -r tiny -e ''")


@needs("node")
def test_playwrights_browsers(dev, home, write):
    library = TOP / "peers/tools/node_modules/playwright-core"
    where = f"node -p \"require('{library}').chromium.executablePath()\""
    browser = os.path.relpath(dev.unconfined(where).strip(), home)
    assert browser.startswith(".cache/ms-playwright/")
    write(home / browser, "#!/bin/sh\necho MARK\n", 0o755)
    works_on_both_sides(dev, f'"$({where})"')


def test_uv(dev, uv_project, registry):
    dev.unconfined("uv add tiny")
    registry.stop()
    works_on_both_sides(dev, "rm -rf .venv && uv sync --offline && .venv/bin/python -m tiny")


@needs("npm")
def test_npm(dev, node_project, registry):
    dev.unconfined("npm install tiny")
    registry.stop()
    works_on_both_sides(dev, "npm ci --offline >&2 && node node_modules/tiny")


@needs("node")
def test_yarn(dev, node_project, registry, home):
    yarn = "FAKEROOTKEY=1 yarn"  # or else, for root, it takes /usr/local/share as the home folder
    dev.unconfined(f"{yarn} add tiny")
    registry.stop()
    assert list(home.glob(".cache/yarn/*/npm-tiny-*"))
    works_on_both_sides(dev, f"rm -rf node_modules && {yarn} --offline >&2 && node node_modules/tiny")


@needs("/usr/bin/mvn")
def test_maven(dev, registry, home, write):
    pom = "<project><modelVersion>4.0.0</modelVersion>{}</project>"
    parent = "<groupId>own</groupId><artifactId>tiny</artifactId><version>1</version>"
    registry.put("own/tiny/1/tiny-1.pom", pom.format(f"{parent}<packaging>pom</packaging>"))
    central = (
        f"<repositories><repository><id>central</id><url>{registry.url}</url></repository></repositories>"
    )
    write(dev.root / "pom.xml", pom.format(f"<parent>{parent}</parent><artifactId>app</artifactId>{central}"))
    # Java takes the home folder from the account, not from HOME.
    mvn = 'MAVEN_OPTS="-Duser.home=$HOME -XX:TieredStopAtLevel=1" mvn -B -q'
    dev.unconfined(f"{mvn} validate")
    registry.stop()
    assert (home / ".m2/repository/own/tiny/1/tiny-1.pom").exists()
    works_on_both_sides(dev, f"{mvn} -o validate >&2 && echo MARK")


@pytest.mark.parametrize("pin", ["home/.config/mise/config.toml", "project/.tool-versions"])
def test_mise_runs_the_pinned_node(dev, home, write, monkeypatch, pin):
    write(home / ".local/share/mise/installs/node/99.0.0/bin/node", "#!/bin/sh\necho MARK\n", 0o755)
    if pin.startswith("home/"):
        write(home / pin.removeprefix("home/"), '[tools]\nnode = "99.0.0"\n')
    else:
        write(dev.root / pin.removeprefix("project/"), "node 99.0.0\n")
    dev.unconfined("MISE_OFFLINE=1 mise reshim")
    monkeypatch.setenv("PATH", f"{home}/.local/share/mise/shims:{os.environ['PATH']}")
    works_on_both_sides(dev, "MISE_OFFLINE=1 node --version")
