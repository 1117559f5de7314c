"""Boot Debian's packaged kernels under qemu, one at a time, and run the sandbox's tests on each.

A guest has no network device and no share of this machine's files: it gets a copy of the project, and what
it writes to its disk is thrown away. Arguments after `--` go to pytest in place of the machine's own tests:

    make kernels ARGS="stable -- --first-cases tests/sandbox/test_walls.py"

It needs Debian, with the packages qemu-system-x86, qemu-system-arm, cpio, e2fsprogs and kmod. To get newer
kernels, remove the cache.
"""

import argparse
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import images
from machines import MACHINES

BOARDS = {"amd64": ("q35", "ttyS0"), "arm64": ("virt", "ttyAMA0")}
# Emulating the newest processors' vector and pointer-signing instructions is slow.
EMULATED = {"amd64": "Nehalem", "arm64": "cortex-a72"}

# None of these changes what a system call does. At random addresses, qemu translates each library anew for
# every process.
QUICKER = "mitigations=off norandmaps init_on_alloc=0"


class Row(NamedTuple):
    machine: str
    kernel: str
    package: str
    accelerator: str
    passed: int
    failed: int
    skipped: int
    minutes: int
    verdict: str


def accelerator_for(architecture):
    """/dev/kvm can exist where the processor has no virtualization to offer, as in many virtual machines."""
    is_native = platform.machine() == images.PROCESSORS[architecture]
    has_support = architecture == "arm64" or re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    return "kvm" if is_native and has_support and os.access("/dev/kvm", os.R_OK | os.W_OK) else "tcg"


def qemu_command(architecture, accelerator, cpus, kernel, disk, archive):
    board, console = BOARDS[architecture]
    program = f"qemu-system-{images.PROCESSORS[architecture]}"
    return [
        shutil.which(program) or sys.exit(f"Booting this guest needs {program}."),
        *("-nodefaults", "-no-user-config", "-no-reboot", "-nic", "none", "-display", "none"),
        *("-machine", board, "-accel", accelerator, "-m", "3G", "-smp", str(cpus), "-serial", "stdio"),
        *("-cpu", "host" if accelerator == "kvm" else EMULATED[architecture]),
        *("-kernel", kernel / "vmlinuz", "-initrd", kernel / "initrd"),
        *("-append", f"console={console} quiet panic=-1 {QUICKER}"),
        *("-drive", f"file={disk},format=raw,if=virtio,snapshot=on"),
        *("-drive", f"file={archive},format=raw,if=virtio,readonly=on"),
    ]


def boot(name, options, tests):
    machine = MACHINES[name]
    accelerator = options.accel or accelerator_for(machine.architecture)
    cpus = options.cpus or (2 if accelerator == "kvm" else 1)
    kernel = images.kernel(options.cache, machine.architecture, machine.suite)
    disk = images.disk(options.cache, machine.architecture)
    job = "\n".join([f"machine={name}", *machine.preparation, f"set -- {shlex.join(tests or machine.tests)}"])
    log = options.cache / f"{name}.log"
    print(f"Booting {name}. Its console is in {log}", flush=True)
    start = time.monotonic()
    with tempfile.TemporaryDirectory(dir=options.cache) as scratch, open(log, "w") as console:
        archive = images.project_archive(Path(scratch), options.tree, job)
        command = qemu_command(machine.architecture, accelerator, cpus, kernel, disk, archive)
        try:
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=console, timeout=options.hours * 3600)
        except subprocess.TimeoutExpired:
            print(f"{name} was stopped after {options.hours} hours.")
    said = re.findall(r"^guest: (\w+) (\S+)", log.read_text(errors="replace"), re.MULTILINE)
    counts, last = Counter(word for word, _ in said), dict(said)
    return Row(
        name,
        last.get("kernel", "-"),
        (kernel / "package").read_text().split()[1],
        accelerator,
        counts["passed"],
        counts["failed"],
        counts["skipped"],
        round((time.monotonic() - start) / 60),
        {"0": "ok", None: "CUT SHORT"}.get(last.get("status"), "FAILED"),
    )


def print_table(rows):
    cells = [Row._fields, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def main(arguments):
    split = arguments.index("--") if "--" in arguments else len(arguments)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "machines", nargs="*", metavar="MACHINE", help=f"of {', '.join(MACHINES)}; default: all"
    )
    parser.add_argument(
        "--cache", type=Path, default="/var/tmp/pathguard-kernels", help="for images and logs"
    )
    parser.add_argument("--tree", type=Path, default=images.HERE.parent, help="the checkout to test")
    parser.add_argument("--accel", choices=("kvm", "tcg"), help="default: kvm where it is offered")
    parser.add_argument("--cpus", type=int, help="default: two with kvm, one when emulating")
    parser.add_argument("--hours", type=float, default=4, help="when to stop a guest")
    options = parser.parse_args(arguments[:split])
    if unknown := [name for name in options.machines if name not in MACHINES]:
        parser.error(f"there is no machine {unknown[0]}: choose from {', '.join(MACHINES)}")
    options.cache = options.cache.resolve()
    options.cache.mkdir(parents=True, exist_ok=True)
    rows = [boot(name, options, arguments[split + 1 :]) for name in options.machines or MACHINES]
    print_table(rows)
    return any(row.verdict != "ok" for row in rows)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
