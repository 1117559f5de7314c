"""Run a program as in a container on Ubuntu 24.04: `python container.py PROGRAM...`.

It gets a seccomp filter with the refusals of Docker's default profile, no capabilities, and a Landlock that
says it is ABI 4. The kernel's own then holds a ruleset to that, since only the handled rights count.
"""

import errno
import os
import struct
import subprocess
import sys
import tempfile

from pathguard.base.linux import drop_capabilities
from pathguard.sandbox.supervisor import seccomp
from pathguard.sandbox.syscalls import NUMBERS, machine_named

# What the profile leaves out or ties to a capability that containers lack, on x86-64 and on arm64.
REFUSED = {
    "pidfd_getfd": (438, 438), "kcmp": (312, 272), "process_madvise": (440, 440), "get_mempolicy": (239, 236),
    "mbind": (237, 235), "set_mempolicy": (238, 237), "move_pages": (279, 239), "migrate_pages": (256, 238),
    "set_mempolicy_home_node": (450, 450), "sysfs": (139, None), "ustat": (136, None),
} | {name: NUMBERS[name] for name in (
    "acct", "add_key", "bpf", "clock_settime", "delete_module", "fanotify_init", "finit_module", "fsconfig",
    "fsmount", "fsopen", "fspick", "init_module", "io_uring_enter", "io_uring_register", "io_uring_setup",
    "ioperm", "iopl", "kexec_file_load", "kexec_load", "keyctl", "lookup_dcookie", "mount", "mount_setattr",
    "move_mount", "open_by_handle_at", "open_tree", "perf_event_open", "pivot_root", "quotactl",
    "quotactl_fd", "reboot", "request_key", "setdomainname", "sethostname", "setns", "settimeofday",
    "swapoff", "swapon", "syslog", "umount2", "unshare", "uselib", "userfaultfd", "vhangup",
)}  # fmt: skip
CLONE_NEW_ANY, AF_VSOCK = 0x7E020000, 40
# No filter can make a call return a number, so libc's `syscall` is replaced.
ABI_4 = """
#define _GNU_SOURCE
#include <dlfcn.h>
static long (*real)(long, ...);
long syscall(long number, long a, long b, long c, long d, long e, long f) {
    if (!real) real = dlsym(RTLD_NEXT, "syscall");
    long result = real(number, a, b, c, d, e, f);
    return number == 444 && c == 1 && result > 4 ? 4 : result;
}
"""


def profile():
    def step(code, constant, if_true=0, if_false=0):
        return struct.pack("HBBI", code, if_true, if_false, constant)

    def on(numbers, *steps):
        return step(0x15, numbers[column], 0, len(steps)) + b"".join(steps)

    column, first_argument = machine_named().column, step(0x20, 16)
    allow, refuse, absent = (
        step(6, each) for each in (0x7FFF0000, 0x50000 | errno.EPERM, 0x50000 | errno.ENOSYS)
    )
    return b"".join([
        step(0x20, 0),
        *(on(numbers, refuse) for numbers in REFUSED.values() if numbers[column] is not None),
        on(NUMBERS["clone3"], absent),
        on(NUMBERS["clone"], first_argument, step(0x45, CLONE_NEW_ANY, 0, 1), refuse, allow),
        on(NUMBERS["socket"], first_argument, step(0x15, AF_VSOCK, 0, 1), refuse, allow),
        allow,
    ])  # fmt: skip


def enter():
    drop_capabilities()
    seccomp.install(profile())


def main(argv):
    with tempfile.TemporaryDirectory() as folder:
        shim = f"{folder}/abi4.so"
        subprocess.run(
            ["gcc", "-shared", "-fPIC", "-xc", "-o", shim, "-"], input=ABI_4, text=True, check=True
        )
        variables = os.environ | {"LD_PRELOAD": shim, "PATHGUARD_TEST_CONTAINER": "1"}
        return subprocess.run(argv, env=variables, preexec_fn=enter).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
