"""The guests, and what is run on each."""

from typing import NamedTuple

from debian import BACKPORTS


def files_in(folder, names):
    return tuple(f"{folder}/test_{name}.py" for name in names.split())


DOCTOR = files_in("kernels", "machine")
WALLS = (*DOCTOR, *files_in("tests/sandbox", "walls landlock_rules seccomp"))
EVERYTHING = (
    *WALLS,
    *files_in("tests/sandbox", "masks planting process"),
    *files_in("tests/sandbox/home", "caches"),
    *files_in("tests/guard", "against_kernel cases"),
    "tests/sandbox/broker",
    *files_in("tests/sandbox/network", "loopback ports proxy without_proxy"),
)
# One sequence of random calls, in which the broker makes every open too, tries each trapped call's number.
SAMPLE = (
    *WALLS,
    "tests/sandbox/broker/test_against_kernel.py::test_the_broker_agrees_with_the_kernel[landlock-1]",
    "--first-cases",
)

# Ubuntu's default: a process may read the memory of its descendants only. Debian's allows more.
YAMA = "sysctl kernel.yama.ptrace_scope=1"
# Debian's kernels lack Ubuntu's kernel.apparmor_restrict_unprivileged_userns. As that does, this profile
# denies bubblewrap every capability, even in a user namespace of its own.
APPARMOR = """apparmor_parser --add <<PROFILE
profile bwrap /usr/bin/bwrap flags=(attach_disconnected) {
    file, network, unix, signal, ptrace, mount, umount, pivot_root,
}
PROFILE"""
NO_USER_NAMESPACES = "sysctl kernel.unprivileged_userns_clone=0"
BOTH = ("namespaces", "landlock")


class Machine(NamedTuple):
    architecture: str
    suite: str | None  # None for the release's own kernel, with its security updates
    backends: tuple[str, ...]  # those that must work, the best first
    tests: tuple[str, ...]  # arguments for pytest
    preparation: tuple[str, ...] = ()  # shell commands, run in the guest as root
    fixes: tuple[str, ...] = ()  # what `pathguard doctor` must name
    has_broker: bool = True


MACHINES = {
    "stable": Machine("amd64", None, ("namespaces",), EVERYTHING, fixes=("Linux 6.2",)),
    "backports": Machine("amd64", BACKPORTS, BOTH, EVERYTHING, (YAMA,)),
    "arm64": Machine("arm64", BACKPORTS, BOTH, SAMPLE),
    "apparmor": Machine("amd64", BACKPORTS, ("landlock",), DOCTOR, (YAMA, APPARMOR), ("AppArmor",)),
    "no-userns": Machine(
        "amd64", None, (), DOCTOR, (NO_USER_NAMESPACES,), ("kernel.unprivileged_userns_clone=1", "Linux 6.2")
    ),
    "no-ptrace": Machine(
        "amd64", BACKPORTS, BOTH, DOCTOR, ("sysctl kernel.yama.ptrace_scope=3",), has_broker=False
    ),
}
