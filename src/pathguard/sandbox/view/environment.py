"""A command's environment: an allow-list, so that tokens stay behind."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase

from pathguard.policy.layers import Layers
from pathguard.sandbox.view.home.table import names_a_place

# The tools' own variables come with the home view.
BASE_VARIABLES = frozenset((
    "PATH", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "CI", "SOURCE_DATE_EPOCH",
    "TERM", "COLORTERM", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "COLUMNS", "LINES",
    "EDITOR", "VISUAL", "PAGER", "LESS", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GIT_PAGER",
    "CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "RUSTFLAGS", "GOOS", "GOARCH", "CGO_ENABLED",
    "DEBUG", "PORT", "LOG_LEVEL", "RUST_LOG", "RUST_BACKTRACE", "NODE_ENV", "RAILS_ENV", "FLASK_APP",
    "PYTHONPATH", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "PYTHONHASHSEED", "PYTHONWARNINGS",
    "DJANGO_SETTINGS_MODULE", "EMAIL",
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
))  # fmt: skip
GIT_CONFIG = "gitconfig"  # among the private settings
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
# A wide pattern must not bring back the names of what a command cannot see.
NEVER_PASSED = ("HOME", "TMPDIR", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
# No hard link can join a cache to the project, and these would warn of that.
_COPY_INSTEAD_OF_LINKING = {"UV_LINK_MODE": "copy", "pnpm_config_package_import_method": "clone-or-copy"}
# pnpm before version 11 reads npm's variables. npm warns of this one, so only pnpm's projects get it.
_FOR_OLDER_PNPM = {"npm_config_package_import_method": "clone-or-copy"}


def environment(project: str, for_tools: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    chosen = {"PATH": "/usr/local/bin:/usr/bin:/bin"}
    chosen |= {
        name: value for name, value in os.environ.items() if name in BASE_VARIABLES or name.startswith("LC_")
    }
    chosen |= {**for_tools, **_COPY_INSTEAD_OF_LINKING}
    if os.path.lexists(f"{project}/pnpm-lock.yaml"):
        chosen |= _FOR_OLDER_PNPM
    # The backend has had the last word on where the tools' folders are.
    chosen |= {
        name: value for name, value in given.items() if not (name in for_tools and names_a_place(name))
    }
    return chosen | {"PATHGUARD_SANDBOX": "1"}


def given_by(layers: Layers) -> dict[str, str]:
    """The variables that the policy passes or sets."""
    patterns = layers.listed("env")
    passed = {
        name: value
        for name, value in (os.environ.items() if patterns else ())
        if any(fnmatchcase(name, pattern) for pattern in patterns)
        and name.lower() not in PROXY_VARIABLES
        and name not in NEVER_PASSED
    }
    return passed | dict(layers.listed("set"))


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
