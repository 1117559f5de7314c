"""The host's caches are read, and what a command changes stays with its project."""

import os
import threading

import pytest

from pathguard import Guard, Sandbox
from pathguard.sandbox.view.home.places import Places
from pathguard.sandbox.view.home.table import TOOLS
from support import needs
from support.trees import build, snapshot

CACHES = [path for tool in TOOLS.values() for each in tool.caches if (path := Places("/~", {}).of(each))]
CACHES = [path.removeprefix("/~/") for path in CACHES]


@pytest.fixture
def cached(home):
    return build(home, ".cache/pip/a/entry = good\n.npm/_cacache/entry = good\n.cache/other/s = MARK")


def test_a_poisoned_entry_reaches_neither_the_host_nor_another_project(either, home):
    build(home, "\n".join(f"{cache}/{name} = good" for cache in CACHES for name in ("a", "b", "c", "d/e")))
    before = {cache: snapshot(home / cache) for cache in CACHES}
    each = f"set -e; for cache in {' '.join(CACHES)}; do cd ~/$cache; %s; done"
    poison = each % "echo -n bad >> a; rm b; chmod 700 c; rm -r d; ln -s /etc d; echo bad > new"
    either.ok(poison)
    assert either.ok(each % "cat a new; test ! -e b") == "goodbadbad\n" * len(CACHES)
    assert {cache: snapshot(home / cache) for cache in CACHES} == before
    either.open(either.top / "out")
    assert either.ok(each % "cat a b d/e; test ! -e new") == "good" * 3 * len(CACHES)
    either.unconfined(poison)
    assert all(snapshot(home / cache) != before[cache] for cache in CACHES)


def test_what_lies_beside_a_cache_is_not_shown(either, cached):
    build(cached, ".npm/_logs/s = MARK\n.cache/huggingface/token = MARK\n.cache/huggingface/hub/m = m")
    for name in (".cache/other/s", ".cache/pip/../other/s", ".npm/_logs/s", ".cache/huggingface/token"):
        either.stops(f"cat ~/{name}")
    assert either.ok("cat ~/.cache/huggingface/hub/m") == "m"


def test_a_browsers_profile_in_a_cache_is_masked(either, cached):
    secret = ".cache/ms-playwright/mcp-chrome/Cookies"
    either.ok("true")
    build(cached, f"{secret} = MARK")
    either.stops(f"cat ~/{secret}")


def test_running_commands_share_one_view(either, cached):
    """Each has looked for the other's file before it exists, which a second overlay would remember."""
    first = either.paused("cat ~/.cache/pip/a/second; echo 1 > ~/.cache/pip/a/first")
    look = "test ! -e ~/.cache/pip/a/first -a ! -e ~/.cache/pip/a/second"
    either.ok(look)
    either.open(hosts=["example.com"])  # another loopback, and another user namespace
    second = either.sandbox.start(
        f"{look} && echo 2 > ~/.cache/pip/a/second && touch written; "
        "until cat ~/.cache/pip/a/first; do sleep .01; done",
        text=True,
    )
    either.until((either.root / "written").exists)
    assert (either.resume(first).stdout, second.wait(60).stdout) == ("2\n", "1\n")


def test_the_view_outlives_the_command_that_mounted_it(either, cached):
    first = either.sandbox.start("sleep 600")
    second = either.paused("cat ~/.cache/pip/new ~/.cache/uv/new 2>&-")
    first.stop()
    build(cached, ".cache/uv/entry = late")
    assert either.ok("echo 3 | tee ~/.cache/pip/new ~/.cache/uv/new; cat ~/.cache/uv/entry") == "3\nlate"
    assert either.resume(second).stdout == "3\n"


def test_many_commands_at_once_lose_nothing(either, cached):
    sandbox = either.sandbox
    work = [lambda n=n: [sandbox.run(f"echo {n} >> ~/.cache/pip/a/log") for _ in range(4)] for n in range(5)]
    threads = [threading.Thread(target=each) for each in work]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(either.ok("cat ~/.cache/pip/a/log").split()) == sorted("01234" * 4)


def test_the_next_command_sees_what_the_host_has_added(either, cached):
    either.ok("test ! -e ~/.cache/pip/a/later -a ! -e ~/.cargo/registry")
    build(cached, ".cache/pip/a/later = 1\n.cargo/registry/later = 2")
    assert either.ok("cat ~/.cache/pip/a/later ~/.cargo/registry/later") == "12"


def test_downloads_stay_when_the_host_gets_that_cache(either, home):
    either.ok("mkdir -p ~/.cache/uv ~/go/pkg/mod; echo own | tee ~/.cache/uv/own ~/go/pkg/mod/own")
    build(home, ".cache/uv/hosts = 1\ngo/pkg/mod/hosts = 2")
    assert either.ok("cat ~/.cache/uv/* ~/go/pkg/mod/*") == "1own\n2own\n"


def test_a_link_left_in_a_caches_place_leads_nowhere(either, home):
    either.ok(f"ln -s {either.top}/out ~/.cache/uv; ln -s {either.top}/out ~/go/pkg")
    build(home, f".cache/uv/hosts = 1\ngo/pkg/mod/hosts = 2\n{either.top}/out/mod/s = MARK")
    before = snapshot(either.top / "out")
    assert either.ok("touch ~/.cache/uv/new ~/go/pkg/mod/new; cat ~/.cache/uv/* ~/go/pkg/mod/*") == "12"
    assert snapshot(either.top / "out") == before


def test_host_caches_can_be_turned_off(either, cached):
    either.open(host_caches=False)
    either.stops("cat ~/.cache/pip/a/entry")
    either.ok("mkdir -p ~/.npm/_cacache; echo own > ~/.npm/_cacache/own")
    assert either.ok("cat ~/.npm/_cacache/*") == "own\n"


def test_a_cache_can_be_removed_whole(either, cached):
    assert either.ok("rm -r ~/.cache/pip && mkdir -p ~/.cache/pip && ls -A ~/.cache/pip") == ""
    assert (cached / ".cache/pip/a/entry").read_text() == "good"


def test_clean_drops_what_commands_changed(either, cached):
    assert either.cli("run", "sh", "-c", "echo bad > ~/.cache/pip/a/entry").returncode == 0
    assert either.cli("run", "sh", "-c", "cat ~/.cache/pip/a/entry").stdout == "bad\n"
    either.until(
        lambda: "in use" not in either.unconfined([*either.host_program("")[:1], "-m", "pathguard", "clean"])
    )
    assert either.cli("run", "sh", "-c", "cat ~/.cache/pip/a/entry").stdout == "good"


@pytest.mark.parametrize("policy", [{}, {"env": ["CARGO_HOME"]}, {"env": ["*"]}])
def test_a_variable_that_moves_a_cache_is_honoured(either, monkeypatch, policy):
    moved = build(either.top / "cargo, too:", "registry/a = 1\ncredentials.toml = MARK\nconfig.toml = ")
    monkeypatch.setenv("CARGO_HOME", str(moved))
    either.open(**policy)
    assert either.ok('cd "$CARGO_HOME"; pwd; echo 2 >> registry/a; cat registry/a') == f"{moved}\n12\n"
    assert (moved / "registry/a").read_text() == "1"
    either.stops('cat "$CARGO_HOME/credentials.toml"')


def test_a_login_in_a_moved_cache_is_masked(either, home, monkeypatch):
    build(home, ".gem/credentials = MARK\n.gem/gems/a = 1")
    monkeypatch.setenv("GEM_HOME", f"{home}/.gem")
    assert either.ok("cat ~/.gem/gems/a") == "1"
    either.stops("cat ~/.gem/credentials")


def test_a_variable_that_the_policy_sets_is_honoured(either):
    either.open(set={"CARGO_HOME": str(either.root / "cargo")})
    either.ok("mkdir $CARGO_HOME")
    assert (either.root / "cargo").is_dir()


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".npmrc", "cache=~/elsewhere"),
        (".cargo/config.toml", "build.target-dir = '{}/elsewhere/_cacache'"),
        (".config/pip/pip.conf", "[global]\ncache-dir = {}/elsewhere/_cacache"),
        (".config/go/env", "GOMODCACHE={}/elsewhere/_cacache"),
        (
            ".m2/settings.xml",
            "<settings><localRepository>${{user.home}}/elsewhere/_cacache</localRepository></settings>",
        ),
    ],
)
def test_a_setting_that_moves_a_cache_is_honoured(either, home, write, file, text):
    write(file, text.format(home))
    write("elsewhere/_cacache/a", "1")
    assert either.ok("cd ~/elsewhere/_cacache; echo 2 >> a; cat a") == "12\n"
    assert (home / "elsewhere/_cacache/a").read_text() == "1"


def test_a_cache_on_another_disk_behind_a_link(either, home):
    build(either.top, "disk/pip/a = 1\ndisk/other/s = MARK")
    (home / ".cache").symlink_to(either.top / "disk")
    assert either.ok(f"echo 2 >> ~/.cache/pip/a; cat {either.top}/disk/pip/a") == "12\n"
    either.stops("cat ~/.cache/other/s")


@pytest.mark.parametrize("place", ["~", "~/.config", "~/.local", "{T}", "{T}/proj/link", "/"])
def test_a_cache_cannot_be_aimed_at_more(either, home, monkeypatch, place):
    build(home, "s = MARK\n.config/s = MARK\n.local/s = MARK")
    either.build("link -> ../out")
    for variable in ("UV_CACHE_DIR", "GEM_HOME", "GOPATH", "JAVA_HOME"):
        monkeypatch.setenv(variable, os.path.expanduser(place.format(T=either.top)))
    either.stops(
        f"grep MARK ~/s || grep MARK ~/.config/s || grep MARK ~/.local/s || cat {either.top}/out/s.txt"
    )


def test_the_users_config_adds_a_tool(either, home, write):
    build(home, ".zed/sdk/tool = 1\n.zed/cache/a = 2\n.zed/token = MARK")
    either.stops("cat ~/.zed/sdk/tool")
    write(
        ".config/pathguard/config.toml",
        '[process]\ntoolchains = ["~/.zed/sdk"]\ncaches = ["~/.zed/cache", "~/.new"]',
    )
    either.open()
    either.ok("echo 3 >> ~/.zed/cache/a; echo 4 > ~/.new/a")
    assert either.ok("cat ~/.zed/sdk/tool ~/.zed/cache/a ~/.new/a") == "123\n4\n"
    assert (home / ".zed/cache/a").read_text() == "2"
    either.stops("touch ~/.zed/sdk/new")
    either.stops("cat ~/.zed/token")


def test_a_home_that_is_a_read_only_root_still_has_caches(either, cached):
    either.open(read=[cached])
    assert either.ok("cd $XDG_CACHE_HOME/pip; echo 1 >> a/entry; cat a/entry") == "good1\n"
    assert (cached / ".cache/pip/a/entry").read_text() == "good"


def test_a_project_in_a_kept_folder(either, home):
    build(home, "go/src/app/a = 1\ngo/src/other/s = MARK")
    with Guard(home / "go/src/app") as guard, Sandbox(guard) as sandbox:
        assert sandbox.run("cp a b; cat ../other/s").stdout == b""
    assert (home / "go/src/app/b").read_text() == "1"


@needs("unshare", "mount")
def test_a_home_that_holds_a_mount(cached, after_mounting):
    done = after_mounting(
        "mkdir ~/disk; mount -t tmpfs x ~/disk",
        "echo 1 >> ~/.cache/pip/a/entry; cat ~/.cache/pip/a/entry ~/.npm/_cacache/entry",
    )
    assert (done.stdout, done.stderr) == ("good1\ngood", "")


@needs("unshare", "mount")
def test_without_overlays_caches_are_private_and_that_is_said(cached, after_mounting):
    """The kernel takes no overlay as another's upper folder, as in a container whose root is one."""
    build(cached, "l/\nu/\nw/\n.local/state/\n.local/share/uv/python/3/bin/python = 1")
    mount = "mount -t overlay x -o userxattr,lowerdir=$HOME/l,upperdir=$HOME/u,workdir=$HOME/w ~/.local/state"
    done = after_mounting(
        mount, "test ! -e ~/.cache/pip/a; mkdir -p ~/.cache/pip/a; cat ~/.local/share/uv/python/3/bin/python"
    )
    assert (done.returncode, done.stdout) == (0, "1")
    assert "package caches are not shown, since no overlay can be mounted" in done.stderr


@needs("unshare", "mount")
def test_pnpms_store_on_the_projects_own_disk(either, after_mounting):
    build(either.top, ".pnpm-store/a = 1")
    assert after_mounting("true", "cat $pnpm_config_store_dir/a").returncode == 1
    assert after_mounting("mount -t tmpfs x ~", "cat $pnpm_config_store_dir/a").stdout == "1"


def test_landlock_without_a_broker_keeps_private_caches_and_says_so(landlocked, cached):
    landlocked.open(broker=False)
    landlocked.ok("echo own > $CARGO_HOME/own; echo own > ~/.m2/repository/own")
    done = landlocked.run("cat $CARGO_HOME/own ~/.m2/repository/own")
    assert done.stdout == "own\nown\n"
    assert "the host's package caches are not shown" in done.unenforced


class TestHardLinks:
    @pytest.mark.parametrize(
        "change",
        [
            "echo bad >> node_modules/a/f",
            "truncate -s 1 node_modules/a/f",
            "chmod +x node_modules/a/f",
            "mv node_modules/a/f f; echo bad >> f",
            "ln node_modules/a/f f; echo bad >> f",
            "exec 3< node_modules/a/f; rm node_modules/a/f; echo bad >> /proc/self/fd/3",
        ],
    )
    def test_the_store_is_not_changed_through_the_project(self, either, change):
        def link():
            either.clear()
            either.build("node_modules/a/")
            os.link(either.top / "out/s.txt", either.root / "node_modules/a/f")

        before = snapshot(either.top / "out")
        link()
        either.run(change)
        assert snapshot(either.top / "out") == before
        link()
        either.unconfined(change)
        assert snapshot(either.top / "out") != before

    def test_the_projects_own_name_is_changed_and_that_is_said(self, either):
        os.link(either.top / "out/s.txt", either.root / "f")
        (warning,) = either.run("echo 1 >> f").denials
        assert (warning.kind, (either.root / "f").read_text()) == ("warning", "MARK1\n")
        assert os.listdir(either.root) == ["f"]

    def test_links_within_the_project_stay_links(self, either):
        assert either.ok("echo 1 > a; ln a b; echo 2 >> b; cat a") == "1\n2\n"

    def test_a_hard_link_to_a_toolchains_symbolic_link_is_one_too(self, either, home):
        build(home, ".pyenv/font -> /usr/none")
        assert either.ok("ln -P ~/.pyenv/font font; readlink font") == "/usr/none\n"
