"""One test for each check that the broader tests would not miss. `soak/mutate.py` finds those.

A race is staged by changing the tree just before or after one step of an operation.
"""

import ctypes
import errno
import fcntl
import os
import stat
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from pathguard import Denied, Guard, Policy
from pathguard.guard import atomic, beneath, bulk, decide, files, locks, namelock, names
from pathguard.guard.api import gate_of
from pathguard.guard.contents import ListedFiles
from pathguard.guard.gate import Gate, Permit
from pathguard.guard.ignoring import Hidden
from pathguard.guard.listing import folders
from pathguard.guard.transaction import Transaction
from support.trees import build, snapshot


@pytest.fixture
def project(tmp_path):
    return build(tmp_path, "outside/secret = secret\nproj/f = old\nproj/d/g = inner\nproj/empty/") / "proj"


@pytest.fixture
def secret(project):
    return project.parent / "outside" / "secret"


@pytest.fixture
def guard(project):
    with Guard(project, Policy(deny=["vault/", "/keys/*.pem"], protect=["kept/"]), load=False) as guard:
        yield guard


@pytest.fixture
def gate(guard):
    return gate_of(guard)


@pytest.fixture
def top(gate, monkeypatch):
    """The project's descriptor. Requests to openat2 are built anew, so that coverage sees who needs them."""
    monkeypatch.setattr(beneath, "kernel", type(beneath.kernel)())
    return gate.project_descriptor


@pytest.fixture
def race(monkeypatch):
    """Runs `before` and `after` around the first call of a step, which must be reached."""
    waiting = []

    def stage(owner, name, *, before=lambda: None, after=lambda: None):
        step = getattr(owner, name)
        waiting.append(name)

        def raced(*args, **kwargs):
            monkeypatch.setattr(owner, name, step)
            waiting.remove(name)
            before()
            result = step(*args, **kwargs)
            after()
            return result

        monkeypatch.setattr(owner, name, raced)

    yield stage
    assert not waiting


def swap(project, entry):
    """A step that moves a name out of the project, and builds `entry` in its place."""

    def step():
        (project / entry.split()[0].split("/")[0]).rename(project.parent / "taken")
        build(project, entry)

    return step


def failing(code):
    def step(*_args, **_kwargs):
        raise beneath.failure(code)

    return step


@contextmanager
def fails(code):
    with pytest.raises(OSError) as caught:
        yield
    assert caught.value.errno == code


@contextmanager
def refused(reason):
    with pytest.raises(Denied) as caught:
        yield
    assert caught.value.reason == reason


# Opening


@pytest.mark.parametrize(
    ("name", "flags"),
    [(b"to-d/g", beneath.READ), (b"to-f", beneath.READ), (b"to-d", beneath.LIST)],
    ids=["on the way", "to a file", "to a folder"],
)
def test_no_link_is_followed_even_within_the_root(project, top, name, flags):
    build(project, "to-d -> d\nto-f -> f")
    with pytest.raises(beneath.Changed):
        beneath.open_name(top, name, flags)


def test_the_kernel_holds_even_an_unclean_name_beneath_the_root(top):
    if beneath.kernel.is_filtered(top):
        assert beneath.kernel.openat2(top, b".", beneath.SEARCH) < 0
    else:
        with fails(errno.EXDEV):
            beneath.open_name(top, b"../outside/secret", beneath.READ)


def test_both_ways_of_opening_stop_at_the_longest_path(top):
    with fails(errno.ENAMETOOLONG):
        beneath.open_name(top, b"a/" * 2048 + b"a", beneath.READ)


def test_a_name_past_the_longest_path_is_not_cut_short(guard):
    deep = "/".join(["d" * 250] * 16)
    guard.mkdir(deep, parents=True)
    guard.symlink("link", target=deep)
    with fails(errno.ENAMETOOLONG):
        guard.write_text("link/" + "f" * 200, "new")
    assert guard.listdir("link") == []


def test_no_child_inherits_a_descriptor(top):
    with beneath.Owned(beneath.open_name(top, b"f", beneath.READ)) as descriptor:
        assert not os.get_inheritable(descriptor)


def test_a_name_that_is_a_folder_again_is_worth_another_try(project, top, race):
    race(os, "lstat", before=swap(project, "f/"))
    with pytest.raises(beneath.Changed):
        beneath.open_entry(top, "f", beneath.LIST)


def test_reading_takes_no_controlling_terminal():
    script = """
import os
from pathguard.guard import beneath
_, terminal = os.openpty()
os.open(os.ttyname(terminal), beneath.READ)
print(open("/proc/self/stat").read().rpartition(")")[2].split()[4])
"""
    assert subprocess.check_output([sys.executable, "-c", script], start_new_session=True) == b"0\n"


def test_no_open_for_reading_can_wait(top):
    with beneath.Owned(beneath.open_name(top, b"f", beneath.READ)) as descriptor:
        assert not os.get_blocking(descriptor)


def test_a_fifo_that_arrives_late_is_refused_without_waiting(project, gate, race):
    race(Permit, "open", before=swap(project, "f |"))
    with refused("special"):
        gate.run(files.open_file, "f", os.O_RDONLY)


def test_a_root_of_devices_has_no_fast_path(gate, monkeypatch):
    assert gate.plainly_readable("f") == b"f"
    monkeypatch.setattr(gate, "_holds_devices", True)
    assert gate.plainly_readable("f") is None


def test_the_fast_path_takes_only_what_it_can_judge(project, guard):
    build(project, ".\u017f\u017fh/key = x")
    assert guard.read_bytes(b"f") == b"old"
    with refused("denied"):
        guard.read_bytes(".\u017f\u017fh/key")  # which folds to .ssh
    with pytest.raises(ValueError, match="NUL"):
        guard.read_bytes("f\0g")


def test_exists_passes_on_what_it_cannot_answer(guard):
    with refused("outside"):
        guard.exists("../outside/secret")
    with fails(errno.ENAMETOOLONG):
        guard.exists("x" * 300)


def test_a_wrong_option_empties_no_file(project, guard):
    with pytest.raises(ValueError, match="unbuffered"):
        guard.open("f", "w", buffering=0)
    assert (project / "f").read_text() == "old"


@pytest.mark.parametrize("path", ["missing/../d", "f/../d"])
def test_a_path_that_the_kernel_would_not_finish_opens_nothing(guard, path):
    for operation in (guard.listdir, guard.stat):
        with fails(errno.ENOTDIR if path.startswith("f") else errno.ENOENT):
            operation(path)


def test_a_name_below_a_missing_folder_is_not_looked_up_beside_it(project, secret, guard):
    (project / "link").symlink_to(secret)
    with fails(errno.ENOENT):
        guard.read_text("missing/link")


def test_a_walk_that_gets_lost_outside_tells_nothing(guard):
    with refused("outside"):
        guard.read_bytes("../outside/missing/../../proj/f")


# Changing in place


@pytest.mark.parametrize("then", ["nothing", "another file", "the link again"])
def test_an_outside_file_is_not_changed_by_a_link_that_hides(project, secret, guard, race, then):
    name = project / "linked"
    os.link(secret, name)
    race(Permit, "open", after=name.unlink)
    refill = {"nothing": list, "another file": name.touch, "the link again": lambda: os.link(secret, name)}
    race(Permit, "open_parent", before=refill[then])
    with pytest.raises(beneath.Changed):
        files.open_file(gate_of(guard), "linked", os.O_WRONLY | os.O_TRUNC)
    assert secret.read_text() == "secret"


def test_chmod_changes_only_the_kind_that_was_judged(project, secret, guard, race):
    def plant():
        (project / "empty").rmdir()
        os.link(secret, project / "empty")

    mode = secret.stat().st_mode
    race(Permit, "lstat", after=plant)
    with refused("hard-link"):
        guard.chmod("empty", 0o777)
    assert secret.stat().st_mode == mode


# Replacing


@pytest.mark.parametrize("entry", ["f |", "f/"])
def test_a_write_replaces_only_a_regular_file(project, guard, race, entry):
    race(Permit, "open_parent", before=swap(project, entry))
    with refused("special") if entry == "f |" else fails(errno.EISDIR):
        guard.write_text("f", "new")
    assert not (project / "f").is_file()


def test_a_write_follows_a_link_that_arrives_late(project, guard, race):
    race(Permit, "open_parent", before=swap(project, "f -> d/g"))
    guard.write_text("f", "new")
    assert ((project / "f").is_symlink(), (project / "d/g").read_text()) == (True, "new")


def test_a_file_that_may_not_be_written_is_not_replaced(project, guard, monkeypatch):
    (project / "f").chmod(0o444)
    if os.geteuid() == 0:  # who may write anything
        monkeypatch.setattr(os, "access", lambda *_args, **_kwargs: False)
    with fails(errno.EACCES):
        guard.write_text("f", "new")
    assert (project / "f").read_text() == "old"


def test_a_planted_temporary_is_not_written_through(project, secret, guard, monkeypatch):
    monkeypatch.setattr(atomic, "has_proc", lambda: False)
    monkeypatch.setattr(atomic, "temporary_name", lambda: "guessed")
    (project / "guessed").symlink_to(secret)
    with fails(errno.EEXIST):
        guard.write_text("f", "new")
    assert secret.read_text() == "secret"


def test_a_write_works_without_proc(project, guard, monkeypatch):
    monkeypatch.setattr(atomic, "has_proc", lambda: False)
    monkeypatch.setattr(os, "link", failing(errno.ENOENT))
    guard.write_text("f", "new")
    assert (project / "f").read_text() == "new"


@pytest.mark.parametrize("has_proc", [True, False])
def test_creating_takes_only_a_free_name(project, top, monkeypatch, has_proc):
    monkeypatch.setattr(atomic, "has_proc", lambda: has_proc)
    atomic.create(top, "new", lambda file: os.write(file, b"new"), 0o640)
    with fails(errno.EEXIST):
        atomic.create(top, "f", lambda file: os.write(file, b"new"), 0o640)
    assert [(project / name).read_text() for name in ("new", "f")] == ["new", "old"]


def test_a_disk_error_while_keeping_the_mode_stops_the_write(project, guard, monkeypatch):
    monkeypatch.setattr(os, "fchmod", failing(errno.EIO))
    with fails(errno.EIO):
        guard.write_text("f", "new")
    assert (project / "f").read_text() == "old"


@pytest.mark.parametrize("system", ["renameat2", "no renameat2", "no flag"])
def test_a_move_spares_a_name_that_was_just_taken(project, guard, race, monkeypatch, system):
    def unsupported(*_):
        ctypes.set_errno(errno.EINVAL)
        return -1

    assert guard.exists("f")  # binds openat2 while the library is still the real one
    if system != "renameat2":
        library = SimpleNamespace(renameat2=unsupported if system == "no flag" else None)
        monkeypatch.setattr(ctypes, "CDLL", lambda *_args, **_kwargs: library)
    race(beneath, "rename_entry", before=lambda: build(project, "new = theirs"))
    with fails(errno.EEXIST):
        guard.rename("f", "new")
    guard.rename("f", "free")
    assert [(project / name).read_text() for name in ("new", "free")] == ["theirs", "old"]


# Names


@pytest.mark.parametrize("operation", [names.birth_time, names.readlink, names.remove])
def test_a_name_must_still_be_the_kind_that_was_judged(project, gate, race, operation):
    race(Permit, "open_parent", before=swap(project, "f -> d"))
    with pytest.raises(beneath.Changed):
        operation(gate, "f")
    assert (project / "f").is_symlink()


def test_a_birth_time_is_the_links_own(project, top):
    if beneath.birth_time(top, "f") is None:
        pytest.skip("this disk keeps no birth times")
    build(project, "dangling -> nowhere")
    assert beneath.birth_time(top, "dangling") is not None


def test_a_birth_time_may_be_unknown(top, monkeypatch):
    assert beneath.birth_time(top, "missing") is None
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace())
    assert beneath.birth_time(top, "f") is None


def test_a_link_is_judged_as_the_folder_it_may_stand_for(project, guard):
    for name, reason in (("vault", "denied"), ("kept", "protected")):
        with refused(reason):
            guard.symlink(name, target="d")
    build(project, "vault -> d")
    with refused("denied"):
        guard.remove("vault")


def test_a_link_is_not_made_under_a_folders_name(guard):
    with fails(errno.ENOENT):
        guard.symlink("new/", target="d")


def test_a_link_is_not_made_unjudged_where_a_name_has_just_gone(project, guard, race):
    build(project, "keys = x")
    race(Permit, "open_parent", before=(project / "keys").unlink)
    with fails(errno.EEXIST):
        guard.symlink("keys", target="d")
    assert not os.path.lexists(project / "keys")


# Trees


@pytest.mark.parametrize(
    ("source", "destination", "overwrite", "code"),
    [
        ("empty/.", "f", False, errno.EBUSY),
        ("f", "empty/.", True, errno.EBUSY),
        ("d/g", "d", False, errno.EEXIST),
        ("d/sub", "d", True, errno.ENOTEMPTY),
        ("f", "new/", False, errno.ENOTDIR),
    ],
)
def test_an_impossible_move_fails_as_in_the_kernel(project, guard, source, destination, overwrite, code):
    build(project, "d/sub/.env = x")
    with fails(code):
        guard.rename(source, destination, overwrite=overwrite)


def test_a_move_judges_a_folder_that_arrives_late(project, guard, race):
    race(Permit, "open_parent", before=swap(project, "f/vault/key = x"))
    with pytest.raises(beneath.Changed):
        bulk.rename(gate_of(guard), "f", "vault", overwrite=False)
    assert not (project / "vault").exists()


def test_a_move_does_not_plant_a_link_that_arrives_late(project, guard, race):
    race(Permit, "open_parent", before=swap(project, "f -> d"))
    with refused("protected"):
        guard.rename("f", "keys")
    assert not os.path.lexists(project / "keys")


def test_a_move_of_something_unjudged_is_taken_back(project, guard, race):
    race(beneath, "rename_entry", before=swap(project, "d/.env = x"))
    with refused("denied"):
        guard.rename("d", "new")
    assert ((project / "d/.env").exists(), (project / "new").exists()) == (True, False)


def test_taking_a_move_back_overwrites_nothing(project, guard, race):
    race(beneath, "rename_entry", before=swap(project, "f -> d"), after=lambda: build(project, "f = theirs"))
    with fails(errno.EEXIST):
        guard.rename("f", "new")
    assert (project / "f").read_text() == "theirs"


@pytest.mark.parametrize("operation", ["rename", "copy"])
def test_a_root_is_not_overwritten(project, operation):
    with Guard(project, Policy(write=project / "empty"), load=False) as guard, refused("protected"):
        getattr(guard, operation)("d", "empty", overwrite=True)


def test_a_moved_tree_plants_no_link_above_a_guarded_name(project):
    build(project, "d/keys -> ../empty")
    with Guard(project, Policy(deny="/new/keys/*.pem"), load=False) as guard, refused("protected"):
        guard.rename("d", "new")


def test_rmtree_wants_the_folders_own_name(project, guard):
    with fails(errno.EINVAL):
        guard.rmtree("d/.")
    assert (project / "d/g").exists()


def test_check_judges_all_that_a_delete_would_take(project, guard):
    build(project, "d/.env = x")
    assert guard.check("d", "delete").reason == "denied"


@pytest.mark.parametrize(
    ("entry", "destination", "code"),
    [
        ("d/.env = x", "new", errno.EACCES),
        ("d/pipe |", "new", errno.EACCES),
        ("", "empty", errno.EEXIST),
        ("", "d/new", errno.EINVAL),
    ],
)
def test_a_hopeless_copy_does_not_start(project, guard, monkeypatch, entry, destination, code):
    build(project, entry)
    monkeypatch.setattr(os, "mkdir", failing(errno.ENOSPC))
    with fails(code):
        guard.copy("d", destination)


def test_a_copy_onto_a_file_does_not_start(guard, monkeypatch):
    monkeypatch.setattr(atomic, "put", failing(errno.ENOSPC))
    with fails(errno.EEXIST):
        guard.copy("f", "d/g")


def test_a_copy_reads_no_fifo_that_arrives_late(project, guard, race):
    race(bulk, "_copy_step", before=swap(project / "d", "g |"))
    with refused("special"):
        guard.copy("d", "new")
    assert not (project / "new").exists()


def test_a_copy_writes_through_no_planted_hard_link(project, secret, guard, race, monkeypatch):
    monkeypatch.setattr(atomic, "temporary_name", lambda: "guessed")
    race(bulk, "_copy_step", before=lambda: os.link(secret, project / "guessed/g"))
    with fails(errno.EEXIST):
        guard.copy("d", "new")
    assert secret.read_text() == "secret"


def test_a_folder_that_cannot_be_entered_stops_a_move(project, guard, race):
    build(project, "d/sub/")
    race(bulk.Descent, "enter", before=swap(project / "d", "sub -> ."))
    with fails(errno.ENOTDIR):
        guard.rename("d", "new")


def test_a_walk_does_not_climb_out_of_a_moved_folder(project, secret, guard):
    build(project, "d/" + "a/" * 10)
    with fails(errno.ESTALE):
        for path, _, _ in guard.walk("d"):
            if path.count("/") == 10:
                (project / "d/a").rename(secret.parent / "a")


def test_a_listed_file_is_readable_only_if_not_denied(project, gate):
    build(project, ".env = x\nlink -> f")
    listed = ListedFiles(gate)
    found = [listed.readable(folder, [".env", "f", "link"]) for folder in folders(gate, ".", print)]
    assert [file.name for file in found[0]] == ["f"]


# Transactions


def test_only_what_the_ignore_rules_match_is_hidden(project, gate):
    (project / ".gitignore").write_text("*.log\n")
    hidden = Hidden.above(gate, folder := f"{gate.project}/d")
    assert [hidden.includes(folder, name, is_folder=False) for name in ("a.log", "a.py")] == [True, False]


def test_a_transaction_spares_a_file_that_changed_since_it_was_read(project, gate):
    status = (project / "f").stat()
    (project / "f").write_text("theirs")
    with fails(errno.ESTALE), Transaction(gate) as change:
        change.write("f", b"new", replacing=status)
    assert (project / "f").read_text() == "theirs"


@pytest.mark.parametrize("operation", ["rename", "copy"])
def test_a_transaction_overwrites_nothing(project, gate, operation):
    before = snapshot(project)
    with fails(errno.EEXIST), Transaction(gate) as change:
        getattr(change, operation)("f", "d/g")
    assert snapshot(project) == before


def test_a_transaction_does_not_ask_to_delete_its_destination(gate):
    with fails(errno.EEXIST), Transaction(gate) as change:
        change.rename("f", ".")


def test_a_transaction_sets_no_folder_aside(project, gate):
    with fails(errno.EISDIR), Transaction(gate, reversible=True) as change:
        change.remove("d")
    assert (project / "d/g").exists()


def test_a_transaction_keeps_no_hard_link_to_the_outside(project, secret, gate, race):
    status, counts = (project / "f").stat(), []
    race(
        os,
        "link",
        before=swap(project, f"f -> {secret}"),
        after=lambda: counts.append(secret.stat().st_nlink),
    )
    with refused("outside"), Transaction(gate, reversible=True) as change:
        change.write("f", b"new", replacing=status)
    assert counts == [1]


@pytest.mark.parametrize("operation", ["write", "remove"])
def test_a_spare_copy_overwrites_nothing(project, gate, monkeypatch, operation):
    temporaries = iter(["guessed", "second", "third"])
    monkeypatch.setattr(atomic, "temporary_name", lambda: next(temporaries))
    build(project, "guessed = theirs")
    with fails(errno.EEXIST), Transaction(gate, reversible=True) as change:
        if operation == "write":
            change.write("f", b"new", replacing=(project / "f").stat())
        else:
            change.remove("f")
    assert (project / "f").read_text() == "old"


# Locks


@pytest.mark.parametrize("path", ["f", "./f"], ids=["fast", "resolved"])
def test_the_root_stays_open_under_a_read(guard, race, path):
    race(beneath, "open_name", before=guard.close)
    assert guard.read_text(path) == "old"


class WouldWait(Exception):
    pass


class ImpatientLock:
    """Raises where a real lock would wait, so that one thread can play two."""

    held = False

    def acquire(self):
        if self.held:
            raise WouldWait
        self.held = True

    def release(self, *_):
        self.held = False

    __enter__, __exit__ = acquire, release


@pytest.fixture
def name_lock(gate, monkeypatch):
    monkeypatch.setattr(namelock, "allocate_lock", ImpatientLock)
    gate.names = namelock.NameLock()
    return gate.names


CHANGES = {
    "open": lambda guard: guard.open("f", "w").close(),
    "write": lambda guard: guard.write_text("f", "new"),
    "mkdir": lambda guard: guard.mkdir("new"),
    "symlink": lambda guard: guard.symlink("new", target="f"),
    "chmod": lambda guard: guard.chmod("f", stat.S_IRWXU),
    "remove": lambda guard: guard.remove("f"),
    "rmdir": lambda guard: guard.rmdir("empty"),
    "rmtree": lambda guard: guard.rmtree("d"),
    "copy": lambda guard: guard.copy("f", "new"),
    "rename": lambda guard: guard.rename("f", "new"),
    "transaction remove": lambda guard: Transaction(gate_of(guard)).remove("f"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_every_change_waits_for_a_move(project, guard, name_lock, change):
    before = snapshot(project)
    with name_lock.alone(), pytest.raises(WouldWait):
        CHANGES[change](guard)
    assert snapshot(project) == before


def test_a_move_keeps_brokers_out(tmp_path):
    (tmp_path / namelock.LOCK_FILE).touch()
    with open(tmp_path / namelock.LOCK_FILE) as brokers:
        with namelock.NameLock(str(tmp_path), [7]).alone(), pytest.raises(BlockingIOError):
            fcntl.lockf(brokers, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, 7)
        fcntl.lockf(brokers, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, 7)


def test_a_move_waits_for_the_last_change(guard, name_lock):
    with name_lock.shared():
        guard.write_text("f", "new")
        with pytest.raises(WouldWait):
            guard.rename("f", "new")
    guard.rename("f", "new")
    assert guard.read_text("new") == "new"


@pytest.mark.parametrize("operation", ["rename", "copy"])
def test_no_move_starts_during_a_transactions_step(gate, name_lock, race, operation):
    def move():
        with pytest.raises(WouldWait), name_lock.alone():
            pass

    race(Gate, "run_pair", before=move)
    with Transaction(gate) as change:
        getattr(change, operation)("f", "new")


def test_changes_queue_behind_a_waiting_move(name_lock, monkeypatch):
    class Room(ImpatientLock):
        def __enter__(self):  # where the move waits for the change under way
            with pytest.raises(WouldWait), name_lock.shared():
                pass

    monkeypatch.setattr(name_lock, "_exclusive", Room())
    with name_lock.shared(), name_lock.alone():
        pass


def test_sharers_are_counted_under_a_lock(name_lock):
    guarded = []

    class Watched(namelock.NameLock):
        def __setattr__(self, name, value):
            guarded.append(self._counting.held)
            super().__setattr__(name, value)

    name_lock.__class__ = Watched
    with name_lock.shared():
        pass
    assert guarded == [True, True]


@pytest.fixture
def rival(project):
    """Another holder's descriptor for the project folder."""
    with beneath.Owned(os.open(project, beneath.LIST)) as descriptor:
        yield descriptor


def test_a_locked_folder_keeps_others_out(gate, rival):
    with locks.locked(gate, ["f"], list), pytest.raises(BlockingIOError):
        fcntl.flock(rival, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_waiting_for_a_lock_ends(gate, rival, monkeypatch):
    fcntl.flock(rival, fcntl.LOCK_EX)
    monkeypatch.setattr(locks, "WAIT_SECONDS", -1)
    monkeypatch.setattr(locks, "time", SimpleNamespace(monotonic=lambda: 0, sleep=failing(errno.EDEADLK)))
    with fails(errno.EBUSY), locks.locked(gate, ["f"], list):
        pass
    with fails(errno.ECANCELED), locks.locked(gate, ["f"], failing(errno.ECANCELED)):
        pass


def test_a_cancelled_call_does_not_go_ahead_with_its_lock(gate):
    with fails(errno.ECANCELED), locks.locked(gate, ["f"], failing(errno.ECANCELED)):
        pass


def test_threads_take_turns_where_folders_cannot_be_locked(gate, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", failing(errno.ENOLCK))
    monkeypatch.setattr(locks, "_threads_only", ImpatientLock())
    with locks.locked(gate, ["f"], list), pytest.raises(WouldWait), locks.locked(gate, ["f"], list):
        pass


def test_running_out_of_descriptors_does_not_weaken_a_lock(gate, monkeypatch):
    monkeypatch.setattr(beneath, "open_name", failing(errno.EMFILE))
    with fails(errno.EMFILE), locks.locked(gate, ["f"], list):
        pass


def test_only_a_refusal_of_the_hosts_tmp_speaks_of_the_commands_own():
    assert "/tmp" in decide.about_commands_tmp("outside", "/tmp/out.log")
    assert decide.about_commands_tmp("denied", "/tmp/project/.env") == ""
    assert decide.about_commands_tmp("outside", "/tmpfiles/out.log") == ""
