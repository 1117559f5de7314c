"""Unpack Debian's packages for any architecture, leaving the machine's apt state as it is."""

import subprocess
import sys

RELEASE = "bookworm"
BACKPORTS = f"{RELEASE}-backports"


def output_of(*command, **options):
    command = list(map(str, command))
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    except FileNotFoundError:
        sys.exit(f"Building a guest needs {command[0]}.")
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def source_lines():
    """The guest's suites, at the addresses from which this machine takes Debian's packages."""
    filters = "Created-By: Packages", "Origin: Debian"
    targets = output_of("apt-get", "indextargets", "--format", "$(LABEL)\t$(REPO_URI)", *filters)
    addresses = dict(line.split("\t") for line in targets.splitlines())
    if "Debian" not in addresses:
        sys.exit("apt knows no Debian archive. On Debian, run `apt-get update`.")
    suites = {"Debian": [RELEASE, BACKPORTS], "Debian-Security": [f"{RELEASE}-security"]}
    return [f"deb {uri} {suite} main" for label, uri in addresses.items() for suite in suites.get(label, [])]


def download(folder, architecture, packages, suite=None):
    """The files of `packages` and of all that they depend on, fetched into an empty `folder`."""
    for name in ("lists/partial", "parts", "archives/partial"):
        (folder / name).mkdir(parents=True)
    (folder / "sources.list").write_text("".join(f"{line}\n" for line in source_lines()))
    (folder / "status").touch()
    apt = (
        "apt-get",
        f"-oDir::Etc::SourceList={folder}/sources.list",
        f"-oDir::Etc::SourceParts={folder}/parts",
        f"-oDir::State={folder}",
        f"-oDir::State::Status={folder}/status",
        f"-oDir::Cache={folder}",
        f"-oDir::Log={folder}",
        f"-oAPT::Architecture={architecture}",
        f"-oAPT::Architectures={architecture}",
    )
    output_of(*apt, "update", "--error-on=any")
    preferred = ["--target-release", suite] if suite else []
    output_of(*apt, "install", "--download-only", "--yes", "--no-install-recommends", *preferred, *packages)
    return sorted(folder.glob("archives/*.deb"))


def unpack(files, root):
    """No package's own scripts run, so the architecture need not be this machine's."""
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for file in files:
        with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", file], stdout=subprocess.PIPE) as contents:
            output_of("tar", "-xp", "--keep-directory-symlink", "-C", root, stdin=contents.stdout)
        if contents.returncode:
            sys.exit(f"{file} is damaged.")


def version_of(file):
    return output_of("dpkg-deb", "--show", "--showformat=${Package} ${Version}", file)
