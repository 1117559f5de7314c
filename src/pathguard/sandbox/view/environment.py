"""A command's environment: an allow-list, so that tokens stay behind."""

import os
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from pathguard.base.locations import home_folder
from pathguard.sandbox.view.toolchains import CERTIFICATE_VARIABLES, VARIABLES

BASE_VARIABLES = frozenset((
    "PATH", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "CI", "SOURCE_DATE_EPOCH",
    "TERM", "COLORTERM", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "COLUMNS", "LINES",
    "EDITOR", "VISUAL", "PAGER", "LESS", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GIT_PAGER",
    "CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "RUSTFLAGS", "GOOS", "GOARCH", "CGO_ENABLED",
    "DEBUG", "PORT", "LOG_LEVEL", "RUST_LOG", "RUST_BACKTRACE", "NODE_ENV", "RAILS_ENV", "FLASK_APP",
    "PYTHONPATH", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "PYTHONHASHSEED", "PYTHONWARNINGS",
    "DJANGO_SETTINGS_MODULE",
    "PYENV_VERSION", "RUSTUP_TOOLCHAIN", "CONDA_DEFAULT_ENV", "CONDA_EXE", "EMAIL",
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
    *VARIABLES, *CERTIFICATE_VARIABLES,
))  # fmt: skip
GIT_CONFIG = "gitconfig"  # among the private settings
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
# The package caches that do not follow XDG_CACHE_HOME by themselves.
_CACHES = {
    "npm_config_cache": "npm",
    "YARN_GLOBAL_FOLDER": "yarn-berry",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CARGO_HOME": "cargo",
    "GOMODCACHE": "go-mod",
    "GRADLE_USER_HOME": "gradle",
    "XDG_DATA_HOME": "data",
}
# A hard link from a cache into the project would carry a later write from one to the other.
_COPY_INSTEAD_OF_LINKING = {"UV_LINK_MODE": "copy", "pnpm_config_package_import_method": "clone-or-copy"}
# pnpm before version 11 reads npm's variables. npm warns of this one, so only pnpm's projects get it.
_FOR_OLDER_PNPM = {"npm_config_package_import_method": "clone-or-copy"}


class PrivateFolders(NamedTuple):
    """By the paths that the command knows them by."""

    home: str
    tmp: str
    cache: str
    settings: str


def environment(passed: Iterable[str], project: str, folders: PrivateFolders) -> dict[str, str]:
    home, tmp, cache, settings = folders
    real_home = home_folder()
    host = dict(os.environ)
    chosen = {"PATH": "/usr/local/bin:/usr/bin:/bin"}
    # Where HOME is another folder than the real one, these managers must still find their toolchains.
    for name, folder in (("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")):
        if home != real_home and os.path.isdir(f"{real_home}/{folder}"):
            chosen[name] = f"{real_home}/{folder}"
    chosen |= {
        name: value for name, value in host.items() if name in BASE_VARIABLES or name.startswith("LC_")
    }
    chosen |= passed_variables(passed)
    chosen = {name: value for name, value in chosen.items() if name.lower() not in PROXY_VARIABLES}
    # These come last: a wide pattern must not bring back folders that the command cannot see.
    chosen |= {name: f"{cache}/{folder}" for name, folder in _CACHES.items()} | _COPY_INSTEAD_OF_LINKING
    if os.path.lexists(f"{project}/pnpm-lock.yaml"):
        chosen |= _FOR_OLDER_PNPM
    return chosen | {
        "HOME": home,
        "TMPDIR": tmp,
        "XDG_CACHE_HOME": cache,
        "GIT_CONFIG_SYSTEM": f"{settings}/{GIT_CONFIG}",
        "PATHGUARD_SANDBOX": "1",
    }


def passed_variables(patterns: Iterable[str]) -> dict[str, str]:
    """The host's variables that `process.env` names."""
    wanted = list(patterns)
    return {
        name: value for name, value in os.environ.items() if any(fnmatchcase(name, one) for one in wanted)
    }


def host_proxy() -> dict[str, str]:
    """For a command that has the host's network, and so must use the host's proxy itself."""
    return {name: value for name, value in os.environ.items() if name.lower() in PROXY_VARIABLES}


def checked(given: Mapping[str, str]) -> dict[str, str]:
    for name, value in given.items():
        if not isinstance(name, str) or not isinstance(value, str):
            raise TypeError("env must map strings to strings")
        if not name or "=" in name or "\0" in name + value:
            raise ValueError(f"{name!r} cannot be set: a variable needs a name without '=', and no NUL")
    return dict(given)
