"""Settings that a tool reads at their real path, wherever HOME points. Without mounts, only the broker can
put a copy without the credentials there, and for that it must make every open."""

import os

from pathguard.base.paths import innermost, upward
from pathguard.base.settings_files import read_or_empty
from pathguard.sandbox.view.home import table
from pathguard.sandbox.view.plan import Plan

# Tools look for these in each folder above the project, and stop at one that they cannot read. Each has the
# file by which a project shows that it uses the tool, if there is one.
_SOUGHT_UPWARD = {
    ".cargo/config.toml": "Cargo.toml",
    ".cargo/config": "Cargo.toml",
    **dict.fromkeys((".npmrc", ".yarnrc", ".yarnrc.yml"), "yarn.lock"),
    **dict.fromkeys(("mise.toml", ".mise.toml"), ""),
}


def needing_stand_ins(plan: Plan, project: str, shown: list[str]) -> list[str]:
    """`shown` are the `version_files`."""
    system, home, _ = plan.surroundings
    names = [name for name, sign in _SOUGHT_UPWARD.items() if os.path.exists(f"{project}/{sign}")]
    return [
        *system_settings_with_logins(plan),
        *(file.path for file in home.covers if not innermost(system, file.path) and file.content),
        *_copied_above(plan, project, names),
        *_copied_above(plan, project, _version_names()).keys() - shown,
        *(file.path for file in home.copies if plan.granted.ssh_agent and "/.ssh/" in file.path),
    ]


def system_settings_with_logins(plan: Plan) -> list[str]:
    """Tools need the rest of such a file, so it cannot simply be closed."""
    system, home, _ = plan.surroundings
    return [
        file.path for file in home.covers if file.path in home.with_logins and innermost(system, file.path)
    ]


def version_files(plan: Plan, project: str) -> list[str]:
    """Those above the project that hold no more than their copies do. They are shown as they are."""
    found = _copied_above(plan, project, _version_names())
    return [path for path, copy in found.items() if read_or_empty(path).split() == copy.split()]


def _version_names() -> list[str]:
    kinds = (kind for tool in table.TOOLS.values() for kind in tool.settings)
    templates = (path for kind in kinds if kind.format is table.Format.VERSIONS for path in kind.paths)
    return [path[2:] for path in templates if path.startswith("^/")]


def _copied_above(plan: Plan, project: str, names: list[str]) -> dict[str, bytes]:
    copies = {file.path: file.content for file in plan.surroundings.home.copies}
    paths = (os.path.join(folder, name) for folder in upward(project)[1:] for name in names)
    real = map(os.path.realpath, filter(os.path.exists, paths))
    return {path: copies[path] for path in real if path in copies}
