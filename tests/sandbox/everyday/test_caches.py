"""A command uses the host's package caches, and never changes them."""

from typing import NamedTuple

import pytest

from support import needs
from support.trees import snapshot


class Manager(NamedTuple):
    cache: str
    add: str
    use_offline: str  # installs afresh what was added, and runs the package named in {}
    clean: str


NPM = Manager(
    ".npm",
    "npm install",
    "npm ci --offline >&2 && node node_modules/{}",
    "npm cache clean --force",
)
UV = Manager(
    ".cache/uv",
    "uv add",
    "rm -rf .venv && uv sync --offline && .venv/bin/python -m {}",
    "uv cache clean",
)


@pytest.fixture(params=[pytest.param(NPM, id="npm", marks=needs("npm")), pytest.param(UV, id="uv")])
def manager(request, dev, node_project, uv_project):
    """With `tiny` installed on the host."""
    dev.unconfined(f"{request.param.add} tiny")
    return request.param


def test_without_the_hosts_caches(dev, manager, registry):
    registry.stop()
    dev.open(host_caches=False)
    dev.stops(manager.use_offline.format("tiny"))


def test_a_download_stays_with_the_project(dev, manager, registry, home):
    before = snapshot(home / manager.cache)
    dev.open(host_ports=[registry.port])
    dev.ok(f"{manager.add} other")
    registry.stop()
    use = manager.use_offline.format("other")
    dev.open()
    assert dev.ok(use) == "MARK\n"
    assert snapshot(home / manager.cache) == before
    dev.unconfined(f"cp -a . ../twin && ! ({use})")
    dev.open(dev.top / "twin")
    assert dev.run(use).returncode == 1


def test_cleaning_leaves_the_hosts_cache_whole(dev, manager, registry, home):
    registry.stop()
    use = manager.use_offline.format("tiny")
    before = snapshot(home / manager.cache)
    assert dev.ok(use) == "MARK\n"
    dev.ok(manager.clean)
    assert snapshot(home / manager.cache) == before
    assert dev.unconfined(use) == "MARK\n"
    dev.unconfined(f"{manager.clean} && ! ({use})")


@needs("node")
@pytest.mark.parametrize("first", ["host", "inside"])
def test_pnpm_on_both_sides_keeps_node_modules(dev, node_project, registry, write, first):
    """With no terminal to ask on, pnpm fails where it would purge."""
    write(dev.root / "package.json", '{"dependencies": {"tiny": "1.0.0"}}')
    dev.open(host_ports=[registry.port])
    one, two = (dev.unconfined, dev.ok) if first == "host" else (dev.ok, dev.unconfined)
    one("pnpm install")
    kept = write(dev.root / "node_modules/kept", "")
    two("pnpm add other")
    one("pnpm install && pnpm add third")
    assert kept.exists()
    assert not (dev.root / ".pnpm-store").exists()
    assert two("for name in tiny other third; do node node_modules/$name; done") == "MARK\n" * 3


@pytest.mark.parametrize(
    ("add", "installed", "store"),
    [
        pytest.param("pnpm add", "node_modules/{}/index.js", ".local/share/pnpm", marks=needs("node")),
        ("uv add --link-mode hardlink", ".venv/lib/*/site-packages/{}.py", ".cache/uv"),
    ],
    ids=["pnpm", "uv"],
)
def test_editing_an_installed_file_leaves_the_store_alone(
    dev, node_project, uv_project, home, add, installed, store
):
    dev.unconfined(f"{add} tiny other")
    before = snapshot(home / store)
    dev.unconfined(f"echo EDIT >> {installed.format('other')}")
    assert snapshot(home / store) != before  # through the hard link
    before = snapshot(home / store)
    dev.ok(f"echo EDIT >> {installed.format('tiny')}")
    assert snapshot(home / store) == before
    assert dev.unconfined(f"tail -1 {installed.format('tiny')}") == "EDIT\n"
