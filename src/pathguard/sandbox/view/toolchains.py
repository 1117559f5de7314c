"""The user's own compilers and interpreters, which commands see read-only."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from pathguard.base.links import stays_out_of, trail
from pathguard.base.paths import contains
from pathguard.base.settings_files import read_or_empty
from pathguard.policy import defaults

_IN_HOME = (
    ".pyenv", ".nvm", ".rustup", ".cargo/bin", ".volta", ".asdf", ".rbenv", ".bun/bin", ".deno/bin",
    ".sdkman/candidates", ".conda/envs", ".local/lib", ".local/pipx/venvs", ".local/share/pipx/venvs",
    ".local/share/uv/python", ".local/share/uv/tools", ".local/share/mise", ".local/share/fnm",
)  # fmt: skip
# The variables that name a toolchain's folder. They are also passed to the command.
VARIABLES = (
    "PYENV_ROOT", "NVM_DIR", "RUSTUP_HOME", "VOLTA_HOME", "ASDF_DATA_DIR", "UV_PYTHON_INSTALL_DIR",
    "CONDA_PREFIX", "VIRTUAL_ENV", "JAVA_HOME", "GOROOT",
)  # fmt: skip
CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO", "PIP_CERT",
)  # fmt: skip
_CREDENTIALS = frozenset(
    {".npmrc", "npmrc", ".yarnrc.yml", ".condarc", "condarc", "pip.conf", "uv.toml", ".env"}
    | {"credentials", "credentials.toml", "credentials.json", "auth.json", "auth.toml"}
    | {line.rstrip("/") for line in defaults.DENY if not line.startswith("!")}
)
# Folders that hold the files of all sorts of programs, so that a "bin" in one is not a toolchain's.
_SHARED = (".local", ".config", ".cache", ".local/share", ".local/state")


class Toolchains(NamedTuple):
    paths: list[str]  # canonical, and none inside another
    links: list[tuple[str, str]]  # on the way to them
    credentials: list[str]


def find_toolchains(home: str, roots: list[str], system: list[str]) -> Toolchains:
    """Nothing here may depend on what is in the roots: no link or file there may widen a mount."""
    too_wide = [home, "/tmp", *(f"{home}/{name}" for name in _SHARED), *roots]
    found: dict[str, None] = {}
    links: dict[str, str] = {}
    for given in dict.fromkeys(_candidates(home, too_wide, roots)):
        if not (os.path.isabs(given) and os.path.exists(given)) or any(
            contains(top, given) for top in system
        ):
            continue
        *way, real = trail(given)
        if not any(contains(real, wide) for wide in too_wide) and stays_out_of(roots, given):
            links |= {link: os.readlink(link) for link in way}
            found[real] = None
    paths: list[str] = []
    for path in sorted(found, key=len):
        if not any(contains(outer, path) for outer in (*system, *paths)):
            paths.append(path)
    credentials = {path for top in (*found, *_node_versions(paths)) for path in _credentials_in(top)}
    return Toolchains(paths, list(links.items()), sorted(credentials))


def _candidates(home: str, too_wide: list[str], roots: list[str]) -> Iterator[str]:
    yield from (f"{home}/{name}" for name in _IN_HOME)
    yield from (os.environ.get(name, "") for name in (*VARIABLES, *CERTIFICATE_VARIABLES))
    yield os.path.dirname(os.path.dirname(os.environ.get("CONDA_EXE", "")))
    environments = [os.environ.get("VIRTUAL_ENV", "")]
    for folder in os.get_exec_path():
        yield folder
        prefix, name = os.path.split(folder.rstrip("/"))
        if name == "bin" and prefix not in too_wide:
            environments.append(prefix)
            # With a .git it is another project, which only lends its scripts.
            if os.path.isdir(f"{prefix}/lib") and not os.path.lexists(f"{prefix}/.git"):
                yield prefix
    for environment in dict.fromkeys(filter(os.path.isabs, environments)):
        if stays_out_of(roots, f"{environment}/pyvenv.cfg"):
            yield from _base_interpreter(environment)


def _base_interpreter(environment: str) -> list[str]:
    """The program folders of the Python that a virtualenv was made from."""
    settings = os.fsdecode(read_or_empty(f"{environment}/pyvenv.cfg"))
    match = re.search(r"(?m)^home\s*=\s*(/[^\n\0]*)/bin/?$", settings) if settings else None
    if match is None:
        return []
    prefix = match[1]
    try:
        is_python = any(os.path.isfile(f"{prefix}/lib/{name}/os.py") for name in os.listdir(f"{prefix}/lib"))
    except OSError:
        return []
    folders = [f"{prefix}/{name}" for name in ("bin", "lib", "include")]
    return [folder for folder in folders if is_python and not os.path.islink(folder)]


def _node_versions(paths: list[str]) -> Iterator[str]:
    for path in paths:
        if os.path.isdir(versions := f"{path}/versions/node"):
            yield from (f"{versions}/{name}" for name in os.listdir(versions))


def _credentials_in(top: str) -> Iterator[str]:
    for folder in (top, f"{top}/etc"):
        try:
            names = _CREDENTIALS.intersection(os.listdir(folder))
        except OSError:
            continue
        yield from (os.path.realpath(folder) + "/" + name for name in names)
