"""Why a backend does not start on this machine, and what to do about it."""

import os
from pathlib import Path

from pathguard.base.programs import find_program
from pathguard.sandbox.supervisor import landlock

# A kernel setting, the value at which it forbids user namespaces, and the fix.
_SETTINGS = [
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts user namespaces (Ubuntu 24.04 and later). The Landlock backend needs no change. "
        "For this one there are three cures, the narrowest first. "
        "(1) Ubuntu's profile bwrap-userns-restrict: `sudo apt install apparmor-profiles`, `sudo cp "
        "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/`, then `sudo "
        "apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`. It applies to every use of bubblewrap, "
        "and denies capabilities to what that starts, which can break a sandbox inside another. "
        "(2) A profile with `flags=(unconfined) { userns, }` for /usr/bin/bwrap. Any program can then get "
        "a namespace with capabilities through bubblewrap, which undoes the restriction. "
        "(3) `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. That lifts it for every program, "
        "until the next boot.",
    ),
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "User namespaces are only for root: `sudo sysctl kernel.unprivileged_userns_clone=1`.",
    ),
    (
        "user/max_user_namespaces",
        "0",
        "User namespaces are turned off: `sudo sysctl user.max_user_namespaces=15000`.",
    ),
]
_CONTAINER_MARKERS = ("/.dockerenv", "/run/.containerenv", "/run/systemd/container")
_APPARMOR = "/sys/kernel/security/apparmor"


def fixes_for(backend: str, writable_roots: list[str]) -> list[str]:
    """What on this machine is known to stop a backend from starting."""
    in_container = any(map(os.path.exists, _CONTAINER_MARKERS))
    fixes = []
    if backend == "namespaces":
        if find_program("bwrap", writable_roots) is None:
            fixes.append(
                "Install bubblewrap: `sudo apt install bubblewrap` (the same name in dnf and pacman)."
            )
        fixes += [fix for name, forbidding, fix in _SETTINGS if _kernel_setting(name) == forbidding]
        if in_container:
            fixes.append(
                "Containers usually forbid namespaces. Use the Landlock backend, or loosen the container: "
                "`--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
                "--security-opt systempaths=unconfined`."
            )
        if not fixes and os.path.exists(_APPARMOR):
            fixes.append(
                "AppArmor is on, and a profile may forbid bubblewrap's namespaces: look for DENIED in "
                "`sudo journalctl -k -g bwrap`. The Landlock backend needs no namespaces."
            )
    elif landlock.abi() < landlock.MINIMUM_ABI:
        fixes.append("Use Linux 6.2 or later, with `landlock` in the kernel's `lsm=` boot option.")
        if in_container:
            fixes.append("The container's seccomp profile must allow the three landlock_* system calls.")
    return fixes


def _kernel_setting(name: str) -> str | None:
    try:
        return Path("/proc/sys", name).read_text().strip()
    except OSError:
        return None
