"""Fetch the distribution's source package of git and build it, leaving the machine's apt state as it is."""

import os
import subprocess
import sys

# The tests need none of these, and each needs more than a compiler.
LEFT_OUT = ("CURL", "EXPAT", "GETTEXT", "OPENSSL", "PERL", "PYTHON", "TCLTK")


def output_of(*command, cwd=None):
    try:
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        sys.exit(f"Building git needs {command[0]}.")
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def source_lines():
    """A deb-src line for each archive that apt takes the distribution's own packages from."""
    form = "$(ORIGIN)\tdeb-src $(REPO_URI) $(RELEASE) $(COMPONENT)"
    filters = "Created-By: Packages", "Component: main"
    lines = output_of("apt-get", "indextargets", "--format", form, *filters).splitlines()
    own = {line.partition("\t")[2] for line in lines if line.startswith(("Debian\t", "Ubuntu\t"))}
    return sorted(own) or sys.exit("apt knows no Debian or Ubuntu archive. Run `apt-get update`.")


def fetch(folder):
    apt = folder / "apt"
    for name in ("lists/partial", "parts", "cache"):
        (apt / name).mkdir(parents=True, exist_ok=True)
    (apt / "sources.list").write_text("".join(f"{line}\n" for line in source_lines()))
    private = (
        f"-oDir::Etc::SourceList={apt}/sources.list",
        f"-oDir::Etc::SourceParts={apt}/parts",
        f"-oDir::State::Lists={apt}/lists",
        f"-oDir::Cache={apt}/cache",
    )
    output_of("apt-get", *private, "update")
    output_of("apt-get", *private, "source", "git", cwd=folder)


def built_git(folder):
    """The source tree, built. One that is already in `folder` is used again."""
    if not any(folder.glob("git-*/Makefile")):
        fetch(folder)
    tree = max(folder.glob("git-*/Makefile")).parent
    jobs = len(os.sched_getaffinity(0))
    output_of("make", f"-j{jobs}", "CFLAGS=-O0", *(f"NO_{part}=1" for part in LEFT_OUT), cwd=tree)
    return tree
