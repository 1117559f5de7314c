"""The namespaces backend: bubblewrap makes empty namespaces, and the supervisor joins them and mounts.

bubblewrap never sees the command. So if anything fails on the way, there is nothing that could run.
"""

import os
import select
import signal
import struct
from _socket import AF_UNIX, CMSG_SPACE, SO_PASSCRED, SOL_SOCKET, socketpair
from collections.abc import Callable

from pathguard.base.linux import checked, libc, memfd_create, pidfd_open, pidfd_send_signal
from pathguard.guard.beneath import SEARCH, Owned
from pathguard.sandbox.protocol import Mount, MountPlan, MountType
from pathguard.sandbox.supervisor import loopback, mounts
from pathguard.sandbox.supervisor.overlays import Overlays
from pathguard.sandbox.view.standins import StandIn

_CLONE_NEWNS = 0x20000
# Process 1 inside. It reaps orphans while it waits, and exits when the supervisor's socket closes;
# the kernel then kills everything else. Only that ends it: a command may well kill its child.
_FIRST_PROCESS = "echo; until (read -r line; exit 7); [ $? = 7 ]; do :; done"


class NoNamespaces(Exception):
    """bubblewrap cannot make namespaces here."""


class Namespaces:
    def __init__(self, register: str) -> None:
        self._register = loopback.Register(register)
        self._lifeline, self._far_end = socketpair(AF_UNIX)
        self._first: int | None = None
        self.overlays: Overlays | None = None

    def create(self, bubblewrap: list[str], seccomp_program: bytes) -> None:
        """Have the walls built, around the loopback of the project's other commands if there are any."""
        # Once in another command's user namespace, this process goes by other numbers.
        identity = ["--uid", str(os.geteuid()), "--gid", str(os.getegid())]
        with self._register as register:
            is_shared = register.join_any()
            self._spawn([*bubblewrap, *(identity if is_shared else ["--unshare-net"])], seccomp_program)
            self.first_process = self._await_walls()
            register.enter(self.first_process, self._namespaces["net"])
        if not is_shared:
            loopback.join_network(self._namespaces["net"])

    def _spawn(self, bubblewrap: list[str], seccomp_program: bytes) -> None:
        theirs = self._far_end
        self._lifeline.setsockopt(SOL_SOCKET, SO_PASSCRED, 1)
        self._complaints, complaints = os.pipe()
        with Owned(complaints), Owned(memfd_create("seccomp")) as program:
            os.pwrite(program, seccomp_program, 0)
            descriptors = (theirs.fileno(), theirs.fileno(), complaints, program)
            try:
                os.posix_spawn(
                    bubblewrap[0],
                    [*bubblewrap, "--seccomp", "3", "--as-pid-1", "/bin/sh", "-c", _FIRST_PROCESS],
                    {},
                    file_actions=[(os.POSIX_SPAWN_DUP2, old, new) for new, old in enumerate(descriptors)],
                )
            except OSError as error:
                raise NoNamespaces(f"{bubblewrap[0]}: {error.strerror}") from None
            finally:
                theirs.close()

    def _await_walls(self) -> int:
        """Returns the first process's number out here, which the kernel adds to its greeting."""
        greeting, extras, _, _ = self._lifeline.recvmsg(1, CMSG_SPACE(12))
        if not greeting:
            raise NoNamespaces(os.fsdecode(os.read(self._complaints, 2000)).strip() or "bubblewrap failed")
        first: int = struct.unpack_from("i", extras[0][2])[0]
        self._first = pidfd_open(first)
        kinds = ("user", "mnt", "net", "pid", "ipc", "uts")
        self._namespaces = {kind: os.open(f"/proc/{first}/ns/{kind}", os.O_RDONLY) for kind in kinds}
        return first

    def enter(self, plan: MountPlan, resolver: StandIn, watch: Callable[[int, str, str], None]) -> None:
        """Join the namespaces, and make the plan's mounts in order. The supervisor never leaves again."""
        loopback.join_owner(self._namespaces["mnt"])
        is_same_user = os.path.samestat(os.fstat(self._namespaces["user"]), os.stat("/proc/self/ns/user"))
        self._command_has_own_user = not is_same_user
        # Mounts can be copied only from a namespace of one's own, so first take a copy of the host's.
        checked(libc.unshare(_CLONE_NEWNS))
        with Owned(os.open("/", SEARCH)) as host:
            wanted, trees = self._take_from_host(plan, host)
        for kind in ("mnt", "pid", "ipc", "uts"):
            checked(libc.setns(self._namespaces[kind], 0))
        self.mounts = mounts.Mounts(watch)
        for mount in wanted:
            if mount in trees:
                self.mounts.add_from_host(trees[mount], mount)
            elif mount.type is MountType.SYMLINK:
                self.mounts.add_link(mount.path, mount.source)
            else:
                self.mounts.add_tmpfs(mount.path, mount.source)
        self.mounts.add_own_folder(plan.files)
        is_covered = any(cover.path == resolver.path for cover in plan.covers)
        self.mounts.add_stand_ins([*plan.stand_ins, *[resolver] * is_covered])
        for file in (*plan.copies, *[resolver] * (not is_covered and not resolver.path.startswith("/etc/"))):
            self.mounts.add_copy(file)
        self.mounts.seal([mount.path for mount in wanted if mount.type is MountType.SCAFFOLD])
        self.mounts.cover(plan.covers)

    def _take_from_host(self, plan: MountPlan, host: int) -> tuple[list[Mount], dict[Mount, int]]:
        """The mounts that can be made, and the host's trees for them."""
        wanted = list(dict.fromkeys(plan.mounts))
        trees = {
            mount: mounts.take_from_host(host, mount)
            for mount in wanted
            if mount.type in mounts.FROM_THE_HOST
        }
        if plan.caches.private:
            self.overlays = Overlays(plan.caches, host)
            for mount in [mount for mount in wanted if mount.type is MountType.CACHE]:
                if mount.source in self.overlays.trees:
                    trees[mount] = self.overlays.trees[mount.source]
                    continue
                instead = [
                    Mount(path, MountType.READ_ONLY, path) for path in plan.caches.instead[mount.source]
                ]
                trees |= {each: mounts.take_from_host(host, each) for each in instead}
                wanted[(at := wanted.index(mount)) : at + 1] = instead
        return wanted, trees

    def admit_command(self) -> None:
        """In the command's process: become the user again, where bubblewrap had to pose as root."""
        if self._command_has_own_user:
            checked(libc.setns(self._namespaces["user"], 0))

    def close(self) -> None:
        """End every process inside, and wait until that is done."""
        self._register.leave()
        self._lifeline.close()
        if self._first is not None:
            try:
                pidfd_send_signal(self._first, signal.SIGKILL)
            except ProcessLookupError:
                pass
        # The PID namespace is empty only once the command, whose parent is out here, has been reaped.
        while self._first is None or not select.select([self._first], [], [], 0)[0]:
            try:
                os.wait()
            except ChildProcessError:
                break
        if self.overlays:
            self.overlays.close()
