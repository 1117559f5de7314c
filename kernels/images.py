"""What a guest boots from: a kernel, a disk with Debian's programs, and an archive of the project."""

import hashlib
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import debian
from debian import output_of

HERE = Path(__file__).resolve().parent
PYTHON = "3.11"  # the release's own
PROGRAMS = (
    *("?essential", "apparmor", "bubblewrap", "curl", "e2fsprogs", "git", "iproute2", "kmod", "mawk"),
    *("mount", "netbase", "openssh-client", "openssl", "procps", "python3", "ripgrep", "tmux"),
    *("linux-libc-dev", f"libpython{PYTHON}-testsuite"),
)
# What the packages' own scripts would have made.
SETTINGS = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\ntester:x:1500:1500::/home/tester:/bin/bash\n",
    "etc/group": "root:x:0:\ntty:x:5:\ntester:x:1500:\n",
    "etc/hosts": "127.0.0.1 localhost guest\n::1 localhost\n",
    "etc/resolv.conf": "nameserver 127.0.0.1\n",
}
FOLDERS = ("home/tester", "usr/local/bin", "usr/local/etc", "usr/local/lib", "usr/local/share")
ALTERNATIVES = {"usr/bin/awk": "mawk", "usr/bin/which": "which.debianutils"}
# The guest's disk has no modules, so all that it needs are loaded at boot.
MODULES = ("virtio_pci", "virtio_blk", "crc32c_generic", "ext4", "overlay", "tcp_diag")
PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64"}

INIT = """#!/bin/busybox sh
for module in /modules/*; do busybox insmod "$module"; done
busybox mount -t devtmpfs dev /dev
busybox mount -t ext4 /dev/vda /new
busybox tar -x -f /dev/vdb -C /new
exec busybox switch_root /new /bin/bash /project/kernels/guest.sh
"""


def cached(cache, name, recipe, build):
    """A folder that `build` fills once for each recipe. One that was cut short is never used."""
    folder = cache / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    if not folder.exists():
        print(f"Building {folder}", flush=True)
        with tempfile.TemporaryDirectory(dir=cache) as name:
            scratch = Path(name)
            scratch.chmod(0o755)  # apt downloads as a user of its own
            (result := scratch / "result").mkdir()
            build(scratch, result)
            result.rename(folder)
    return folder


def kernel(cache, architecture, suite):
    """A folder with `vmlinuz`, `initrd`, and the package's name and version in `package`."""

    def build(scratch, result):
        files = debian.download(
            scratch / "apt", architecture, [f"linux-image-{architecture}", "busybox-static"], suite
        )
        root, initrd = scratch / "root", scratch / "initrd"
        debian.unpack([file for file in files if file.name.startswith(("linux-", "busybox-static"))], root)
        (image,) = root.glob("boot/vmlinuz-*")
        release = image.name.removeprefix("vmlinuz-")
        (package,) = (file for file in files if file.name.startswith(f"linux-image-{release[:3]}"))
        for name in ("bin", "dev", "modules", "new"):
            (initrd / name).mkdir(parents=True)
        for place, module in enumerate(modules_in_order(root, release)):
            shutil.copy(module, initrd / "modules" / f"{place:02}-{Path(module).name}")
        shutil.copy(root / "bin/busybox", initrd / "bin")
        (initrd / "init").write_text(INIT)
        (initrd / "init").chmod(0o755)
        names = output_of("find", ".", cwd=initrd)
        output_of("cpio", "-o", "-H", "newc", "-R", "0:0", "-O", result / "initrd", cwd=initrd, input=names)
        image.rename(result / "vmlinuz")
        (result / "package").write_text(debian.version_of(package))

    return cached(cache, f"kernel-{architecture}-{suite or debian.RELEASE}", (MODULES, INIT), build)


def modules_in_order(root, release):
    output_of("/sbin/depmod", "--basedir", root, release)
    steps = output_of("/sbin/modprobe", "-d", root, "-S", release, "--show-depends", "--all", *MODULES)
    return dict.fromkeys(step.split()[1] for step in steps.splitlines() if step.startswith("insmod "))


def disk(cache, architecture):
    """An ext4 image with Debian's programs, and the tests' libraries in /venv."""
    requirements = HERE.parent / "requirements-dev.txt"

    def build(scratch, result):
        root = scratch / "root"
        debian.unpack(debian.download(scratch / "apt", architecture, PROGRAMS), root)
        for name in FOLDERS:
            (root / name).mkdir(parents=True)
        for name, text in SETTINGS.items():
            (root / name).write_text(text)
        for name, target in ALTERNATIVES.items():
            (root / name).symlink_to(target)
        libraries = root / f"venv/lib/python{PYTHON}/site-packages"
        tags = ("manylinux2014", "manylinux_2_28", "manylinux_2_34")
        platforms = [f"--platform={tag}_{PROCESSORS[architecture]}" for tag in tags]
        pip = sys.executable, "-m", "pip", "install", "--no-deps", "--only-binary=:all:"
        output_of(*pip, f"--python-version={PYTHON}", *platforms, "--target", libraries, "-r", requirements)
        (libraries / "pathguard.pth").write_text("/project/src\n")
        (root / "venv/pyvenv.cfg").write_text("home = /usr/bin\n")
        (root / "venv/bin").mkdir()
        (root / "venv/bin/python").symlink_to("/usr/bin/python3")
        compile_python(root, f"usr/lib/python{PYTHON}")
        output_of("/sbin/mke2fs", "-q", "-t", "ext4", "-d", root, result / "disk", "8G")

    recipe = PROGRAMS, SETTINGS, FOLDERS, ALTERNATIVES, requirements.read_text()
    return cached(cache, f"disk-{architecture}", recipe, build) / "disk"


def compile_python(root, folder):
    """Ahead of time, since an emulated guest would do it slowly at every start of Python."""
    left_out = "/(test|lib2to3)/"  # some of CPython's own tests are wrong on purpose
    output_of(sys.executable, "-m", "compileall", "-q", "-x", left_out, "-s", root, "-p", "/", root / folder)


def project_archive(scratch, tree, job):
    """The files of `tree` that git does not ignore, and the `job` that guest.sh reads."""
    root = scratch / "root"
    names = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=tree)
    for name in filter(None, names.split("\0")):
        if (tree / name).is_file():
            (root / "project" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(tree / name, root / "project" / name)
    (root / "job").write_text(job)
    compile_python(root, "project/src")
    with tarfile.open(scratch / "project.tar", "w", format=tarfile.GNU_FORMAT) as archive:
        for entry in root.iterdir():
            archive.add(entry, entry.name)
    return scratch / "project.tar"
