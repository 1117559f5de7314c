"""What each tool keeps in the home folder.

A path starts with `~`, with a variable, or with `^` for each folder above the project. A name may hold a `*`.
A tool that is missing here can be added with the policy's `toolchains` and `caches`.
"""

from collections.abc import Mapping
from enum import Enum, auto
from types import MappingProxyType
from typing import NamedTuple


class Format(Enum):
    NPMRC = auto()
    INI = auto()  # sections are no part of a key
    TOML = auto()
    YAML = auto()
    XML = auto()
    WORDS = auto()  # a key, a space and a value
    PROPERTIES = auto()
    VERSIONS = auto()  # tools' names and versions
    SCRIPT = auto()  # nothing in it can be told from a credential


class Settings(NamedTuple):
    """Keys are regular expressions, on names in lower case, with `-` between words and `.` between levels.

    Text is carried over only for the `keys`, since any other may be a credential. Switches always are.
    """

    format: Format
    paths: tuple[str, ...]
    keys: str = ""
    prefix: str = ""  # of the variables that set the same keys
    reads: str = ""  # the keys that name a file or folder, which is then shown
    moves: Mapping[str, str] = MappingProxyType({})  # the keys that do what a variable does
    needless: str = ""  # what is left out without a word


class Tool(NamedTuple):
    toolchains: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    caches: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()  # in the caches
    clones: tuple[str, ...] = ()  # git's settings there, in which an address may hold a login
    environments: tuple[str, ...] = ()  # there or in the toolchains, each with settings of its own
    settings: tuple[Settings, ...] = ()
    variables: tuple[str, ...] = ()


# The variables that move a tool's files, and where those are otherwise.
PLACES = {
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_STATE_HOME": "~/.local/state",
    "ASDF_DATA_DIR": "~/.asdf",
    "MISE_CONFIG_DIR": "$XDG_CONFIG_HOME/mise",
    "MISE_DATA_DIR": "$XDG_DATA_HOME/mise",
    "MISE_GLOBAL_CONFIG_FILE": "$MISE_CONFIG_DIR/config.toml",
    "PYENV_ROOT": "~/.pyenv",
    "PYTHONUSERBASE": "~/.local",
    "PIPX_HOME": "$XDG_DATA_HOME/pipx",
    "PIP_CACHE_DIR": "$XDG_CACHE_HOME/pip",
    "PIP_CONFIG_FILE": "",
    "UV_CACHE_DIR": "$XDG_CACHE_HOME/uv",
    "UV_CONFIG_FILE": "$XDG_CONFIG_HOME/uv/uv.toml",
    "UV_PYTHON_INSTALL_DIR": "$XDG_DATA_HOME/uv/python",
    "UV_TOOL_DIR": "$XDG_DATA_HOME/uv/tools",
    "POETRY_CACHE_DIR": "$XDG_CACHE_HOME/pypoetry",
    "POETRY_CONFIG_DIR": "$XDG_CONFIG_HOME/pypoetry",
    "POETRY_HOME": "$XDG_DATA_HOME/pypoetry",
    "POETRY_VIRTUALENVS_PATH": "",
    "WORKON_HOME": "$XDG_DATA_HOME/virtualenvs",
    "PRE_COMMIT_HOME": "$XDG_CACHE_HOME/pre-commit",
    "CONDARC": "~/.condarc",
    "NVM_DIR": "~/.nvm",
    "FNM_DIR": "$XDG_DATA_HOME/fnm",
    "VOLTA_HOME": "~/.volta",
    "NPM_CONFIG_CACHE": "~/.npm",
    "NPM_CONFIG_USERCONFIG": "~/.npmrc",
    "COREPACK_HOME": "$XDG_CACHE_HOME/node/corepack",
    "PNPM_HOME": "$XDG_DATA_HOME/pnpm",
    "PNPM_CONFIG_STORE_DIR": "$PNPM_HOME/store",
    "YARN_CACHE_FOLDER": "$XDG_CACHE_HOME/yarn",
    "YARN_GLOBAL_FOLDER": "~/.yarn/berry",
    "BUN_INSTALL": "~/.bun",
    "BUN_INSTALL_CACHE_DIR": "$BUN_INSTALL/install/cache",
    "DENO_DIR": "$XDG_CACHE_HOME/deno",
    "PLAYWRIGHT_BROWSERS_PATH": "$XDG_CACHE_HOME/ms-playwright",
    "CYPRESS_CACHE_FOLDER": "$XDG_CACHE_HOME/Cypress",
    "PUPPETEER_CACHE_DIR": "~/.cache/puppeteer",
    "RUSTUP_HOME": "~/.rustup",
    "CARGO_HOME": "~/.cargo",
    "GOPATH": "~/go",
    "GOMODCACHE": "$GOPATH/pkg/mod",
    "GOCACHE": "$XDG_CACHE_HOME/go-build",
    "GOENV": "$XDG_CONFIG_HOME/go/env",
    "MAVEN_USER_HOME": "~/.m2",
    "MAVEN_REPOSITORY": "~/.m2/repository",
    "GRADLE_USER_HOME": "~/.gradle",
    "GEM_HOME": "",
    "BUNDLE_PATH": "",
    "RBENV_ROOT": "~/.rbenv",
    "CCACHE_DIR": "$XDG_CACHE_HOME/ccache",
    "HF_HOME": "$XDG_CACHE_HOME/huggingface",
    **dict.fromkeys(("CONDA_PREFIX", "VIRTUAL_ENV", "JAVA_HOME", "GOROOT", "GOBIN", "CARGO_TARGET_DIR"), ""),
}
CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO", "PIP_CERT", "AWS_CA_BUNDLE", "DENO_CERT", "CODEX_CA_CERTIFICATE",
)  # fmt: skip
# Lists of folders in which programs look for libraries.
SEARCH_PATHS = (
    "GEM_PATH",
    "NODE_PATH",
    "PKG_CONFIG_PATH",
    "CMAKE_PREFIX_PATH",
    "LD_LIBRARY_PATH",
    "PERL5LIB",
)

_NPM = Settings(
    Format.NPMRC,
    (
        "$NPM_CONFIG_USERCONFIG",
        "$XDG_CONFIG_HOME/pnpm/rc",
        "/etc/npmrc",
        "/usr/etc/npmrc",
        "/usr/local/etc/npmrc",
    ),
    r"(@[^:]+:)?registry|cache|prefix|ca|cafile|tag|scope|access|before|omit|include|loglevel|message|python"
    r"|nodedir|disturl|script-shell|node-(options|linker|version)|install-strategy|replace-registry-host|editor"
    r"|save-prefix|tag-version-prefix|init[-.].+|fetch-.+|(store|cache|state|global|global-bin)-dir|color"
    r"|(public-)?hoist-pattern|(minimum|min)-release-age.*|resolution-mode|package-import-method|.+-mirror"
    r"|.+-binary-(site|host)",
    "NPM_CONFIG_",
    "cafile|nodedir|python|prefix",
    {"cache": "NPM_CONFIG_CACHE", "store-dir": "PNPM_CONFIG_STORE_DIR"},
    "(.+:)?email|user-agent",
)
_PIP = Settings(
    Format.INI,
    (
        "$PIP_CONFIG_FILE",
        "$XDG_CONFIG_HOME/pip/pip.conf",
        "~/.pip/pip.conf",
        "/etc/pip.conf",
        "/etc/xdg/pip/pip.conf",
    ),
    r"(extra-)?index(-url)?|find-links|trusted-host|cert|cache-dir|(build-)?constraint|(no|only)-binary|format"
    r"|use-(feature|deprecated)|progress-bar|root-user-action|upgrade-strategy|uploaded-prior-to|target|prefix",
    "PIP_",
    r"cert|find-links|(build-)?constraint|(extra-)?index-url",
    {"cache-dir": "PIP_CACHE_DIR"},
    "keyring-provider",
)
_UV = Settings(
    Format.TOML,
    ("$UV_CONFIG_FILE", "/etc/uv/uv.toml"),
    r"(pip\.)?(index(\.(url|name|format|publish-url|authenticate))?|(default|extra)-index(-url)?|index-(url|strategy)"
    r"|find-links|(allow-)?insecure-host|cache-dir|resolution|prerelease|exclude-newer.*|fork-strategy|torch-backend"
    r"|python(-(preference|downloads|version|install-mirror))?|required-version|project-environment|add-bounds)",
    "UV_",
    r"(pip\.)?(find-links|index(\.url)?|(default|extra)-index(-url)?|index-url)"
    r"|(build-)?constraint|override",
    {"cache-dir": "UV_CACHE_DIR"},
    r"(pip\.)?(link-mode|keyring-provider)",
)
_CONDA = Settings(
    Format.YAML,
    ("$CONDARC", "$XDG_CONFIG_HOME/conda/.condarc", "~/.mambarc"),
    r".*channels(\..+)?|channel-(alias|priority)|(envs|pkgs)-dirs|solver|ssl-verify|create-default-packages|env-prompt",
    reads="ssl-verify|envs-dirs",
)
_YARN = Settings(
    Format.YAML,
    ("~/.yarnrc.yml",),
    r"(npm-scopes\..+\.)?npm-(registry-server|publish-registry)|node-linker|nm-mode|(cache|global)-folder"
    r"|(https-)?ca-file-path|unsafe-http-whitelist|default-semver-range-prefix|npm-minimal-age-gate|registry",
    "YARN_",
    "(https-)?ca-file-path",
    {"global-folder": "YARN_GLOBAL_FOLDER"},
)
# By its name, the kind of a settings file that lies in a toolchain.
IN_TOOLCHAINS = {
    ".npmrc": _NPM, "npmrc": _NPM, "pip.conf": _PIP, "uv.toml": _UV, ".condarc": _CONDA, "condarc": _CONDA,
    ".yarnrc.yml": _YARN,
}  # fmt: skip
SSH = Settings(
    Format.WORDS,
    ("/etc/ssh/ssh_config.d/*.conf",),  # inside they seem to be nobody's, and ssh would stop at that
    r"(?i)host|host-?name|user|port|host-?key-?a.+|strict.+|hash.+|server-?alive.+|connect.+|address-?family|ciphers"
    r"|macs|kex.+|pubkey-?accepted.+|log-?level|send-?env|match|proxy-?jump|(user|global)-?known-?hosts-?file",
    needless=r"identit.+|control.+|forward.+|add-?keys.+|include",
)

TOOLS = {
    "XDG": Tool(kept=("$XDG_CACHE_HOME", "$XDG_DATA_HOME")),
    "certificates": Tool(toolchains=tuple(f"${name}" for name in CERTIFICATE_VARIABLES)),
    "asdf": Tool(
        toolchains=("$ASDF_DATA_DIR",),
        settings=(
            Settings(Format.VERSIONS, ("~/.tool-versions", "^/.tool-versions")),
            Settings(Format.PROPERTIES, ("~/.asdfrc",)),
        ),
    ),
    "mise": Tool(
        toolchains=("$MISE_DATA_DIR", "$XDG_STATE_HOME/mise/trusted-configs"),
        settings=(
            Settings(
                Format.TOML,
                ("$MISE_GLOBAL_CONFIG_FILE", "$MISE_CONFIG_DIR/conf.d/*.toml", "^/mise.toml", "^/.mise.toml"),
                r"tools\.[^.]+(\.(version|path|prefix|ref|os|exe))?|(tool-)?alias\..+\.versions\..+|min-version|env"
                r"|(settings\.)?(trusted-config-paths|idiomatic-version-file-.+|disable-tools)|[a-z]+-version",
                "MISE_",
            ),
        ),
    ),
    "Python": Tool(
        toolchains=(
            "$PYENV_ROOT", "$VIRTUAL_ENV", "$PYTHONUSERBASE/lib", "$PIPX_HOME/venvs", "~/.local/pipx/venvs",
            "$PIPX_HOME/shared", "~/.local/pipx/shared",
        ),
        caches=("$PIP_CACHE_DIR", "$WORKON_HOME", "~/.virtualenvs", "$XDG_CACHE_HOME/pipenv"),
        settings=(_PIP, Settings(Format.VERSIONS, ("^/.python-version",))),
        environments=("$WORKON_HOME/*", "~/.virtualenvs/*", "$PIPX_HOME/venvs/*", "~/.local/pipx/venvs/*"),
        variables=("PYENV_VERSION",),
    ),
    "uv": Tool(
        toolchains=("$UV_PYTHON_INSTALL_DIR", "$UV_TOOL_DIR"),
        caches=("$UV_CACHE_DIR", "$UV_PYTHON_INSTALL_DIR", "$UV_TOOL_DIR"),
        settings=(_UV, Settings(Format.VERSIONS, ("$XDG_CONFIG_HOME/uv/.python-version",))),
    ),
    "Poetry": Tool(
        toolchains=("$POETRY_HOME/venv", "$POETRY_HOME/python"),
        caches=("$POETRY_CACHE_DIR", "$POETRY_VIRTUALENVS_PATH"),
        environments=("$POETRY_CACHE_DIR/virtualenvs/*", "$POETRY_VIRTUALENVS_PATH/*"),
        settings=(
            Settings(
                Format.TOML,
                ("$POETRY_CONFIG_DIR/config.toml",),
                r"cache-dir|virtualenvs\.(path|prompt)|repositories\..+\.url|installer\.(no|only)-binary",
                "POETRY_",
                moves={"cache-dir": "POETRY_CACHE_DIR", "virtualenvs.path": "POETRY_VIRTUALENVS_PATH"},
            ),
        ),
    ),
    "PDM": Tool(
        caches=("$XDG_CACHE_HOME/pdm", "$XDG_DATA_HOME/pdm/venvs", "$XDG_DATA_HOME/pdm/python"),
        settings=(
            Settings(
                Format.TOML,
                ("$XDG_CONFIG_HOME/pdm/config.toml",),
                r"(pypi|repository)\.(.+\.)?(url|type)|venv\.(backend|prompt)|strategy\..+",
                "PDM_",
            ),
        ),
    ),
    "Hatch": Tool(caches=("$XDG_DATA_HOME/hatch/env", "$XDG_DATA_HOME/hatch/pythons")),
    "conda": Tool(
        toolchains=("$CONDA_PREFIX", "~/.conda/envs"),
        environments=("~/.conda/envs/*",),
        settings=(_CONDA,),
        variables=("CONDA_DEFAULT_ENV", "CONDA_EXE"),
    ),
    "pre-commit": Tool(
        caches=("$PRE_COMMIT_HOME", "$XDG_CACHE_HOME/prek"), clones=("$PRE_COMMIT_HOME/repo*/.git/config",)
    ),
    "Node": Tool(
        toolchains=("$NVM_DIR", "$VOLTA_HOME", "$FNM_DIR"),
        kept=("$NPM_CONFIG_CACHE",),
        # Not npm's logs, which hold command lines.
        caches=(
            "$NPM_CONFIG_CACHE/_cacache", "$NPM_CONFIG_CACHE/_npx", "$NPM_CONFIG_CACHE/_prebuilds",
            "$COREPACK_HOME", "$XDG_CACHE_HOME/node-gyp", "$XDG_CACHE_HOME/electron",
            "$XDG_CACHE_HOME/prisma",
        ),
        settings=(_NPM, Settings(Format.VERSIONS, ("^/.nvmrc", "^/.node-version"))),
        variables=("NODE_OPTIONS", "COREPACK_NPM_REGISTRY"),
    ),
    "pnpm": Tool(
        caches=("$PNPM_CONFIG_STORE_DIR", "$PNPM_HOME/.tools", "$XDG_CACHE_HOME/pnpm"),
        settings=(
            _NPM._replace(
                format=Format.YAML, paths=("$XDG_CONFIG_HOME/pnpm/config.yaml",), prefix="PNPM_CONFIG_"
            ),
        ),
    ),
    "Yarn": Tool(
        kept=("$YARN_GLOBAL_FOLDER",),
        caches=("$YARN_CACHE_FOLDER", "$YARN_GLOBAL_FOLDER", "$XDG_DATA_HOME/yarn/berry"),
        settings=(
            _YARN,
            Settings(
                Format.WORDS,
                ("~/.yarnrc",),
                rf"{_NPM.keys}|cache-folder|yarn-offline-mirror|network-timeout",
                reads="cafile|yarn-offline-mirror",
                moves={"cache-folder": "YARN_CACHE_FOLDER"},
                needless="last-update-check|email",
            ),
        ),
    ),
    "Bun": Tool(
        toolchains=("$BUN_INSTALL/bin", "$BUN_INSTALL/install/global"),
        kept=("$BUN_INSTALL_CACHE_DIR",),
        caches=("$BUN_INSTALL_CACHE_DIR",),
        settings=(
            Settings(
                Format.TOML,
                ("~/.bunfig.toml", "$XDG_CONFIG_HOME/.bunfig.toml"),
                r"install\.((registry|scopes\.[^.]+)(\.url)?|linker|cafile|auto|minimum-release-age.*)",
                reads=r"install\.cafile",
            ),
        ),
    ),
    # Not Deno's local storage, which belongs to programs.
    "Deno": Tool(toolchains=("~/.deno/bin",), caches=("$DENO_DIR/remote", "$DENO_DIR/npm")),
    "browsers for tests": Tool(
        caches=("$PLAYWRIGHT_BROWSERS_PATH", "$CYPRESS_CACHE_FOLDER", "$PUPPETEER_CACHE_DIR"),
        # Profiles, with their cookies.
        hidden=tuple(f"$PLAYWRIGHT_BROWSERS_PATH/{name}" for name in ("mcp*", "daemon*", "*profile*")),
    ),
    "Cargo": Tool(
        toolchains=("$RUSTUP_HOME", "$CARGO_HOME/bin"),
        kept=("$CARGO_HOME",),
        caches=("$CARGO_HOME/registry", "$CARGO_HOME/git", "$CARGO_TARGET_DIR"),
        settings=(
            Settings(
                Format.TOML,
                ("$CARGO_HOME/config.toml", "$CARGO_HOME/config", "^/.cargo/config.toml"),
                r"(alias|build|profile|target|term|unstable|resolver|cargo-new|doc|patch)\..+|registry\.default"
                r"|source\..+\.(replace-with|registry|directory|local-registry|git|branch|tag)|http\.cainfo"
                r"|registries\..+\.(index|protocol)",
                "CARGO_",
                r"source\..+\.(directory|local-registry|registry)|registries\..+\.index|http\.cainfo"
                r"|patch\..+\.path",
                {"build.target-dir": "CARGO_TARGET_DIR"},
            ),
        ),
        variables=("RUSTUP_TOOLCHAIN", "RUSTC_WRAPPER", "RUSTDOCFLAGS"),
    ),
    "Go": Tool(
        toolchains=("$GOROOT", "~/sdk"),
        kept=("$GOPATH",),
        caches=("$GOMODCACHE", "$GOPATH/pkg/sumdb", "$GOCACHE", "$GOBIN"),
        clones=("$GOMODCACHE/cache/vcs/*/config",),
        settings=(
            Settings(
                Format.PROPERTIES,
                ("$GOENV",),
                r"go(proxy|private|no(proxy|sumdb|sumcheck)|sumdb|flags|toolchain|insecure|vcs|111module|experiment"
                r"|debug|os|arch|amd64|path|modcache|cache|bin)|cgo-.+|cc|cxx",
                reads="goproxy",
                moves={name.lower(): name for name in ("GOPATH", "GOMODCACHE", "GOCACHE", "GOBIN")},
            ),
        ),
        variables=(
            "GOPROXY", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB", "GOFLAGS", "GOTOOLCHAIN",
            "GOINSECURE", "GO111MODULE", "GOEXPERIMENT", "GOWORK", "CGO_CFLAGS", "CGO_LDFLAGS",
            "GODEBUG", "GOAMD64", "GOARM", "GOMAXPROCS", "GOVCS",
        ),
    ),
    "Java": Tool(
        toolchains=("$JAVA_HOME", "~/.sdkman/candidates", "~/.jdks", "~/.ant/lib"),
        kept=("$MAVEN_REPOSITORY", "$MAVEN_USER_HOME/wrapper"),
        caches=("$MAVEN_REPOSITORY", "$MAVEN_USER_HOME/wrapper", "~/.ivy2/cache", "$XDG_CACHE_HOME/coursier"),
        settings=(
            Settings(
                Format.XML,
                ("~/.m2/settings.xml", "~/.m2/toolchains.xml"),
                r"local-repository|(mirrors|active-profiles|plugin-groups|toolchain)\..+|profiles\.profile\.(id"
                r"|(activation|repositories|plugin-repositories)\..+|properties\.(maven\.compiler|java|project)\..+)",
                reads=r".+\.(url|jdk-home)",
                moves={"local-repository": "MAVEN_REPOSITORY"},
            ),
        ),
        variables=("MAVEN_OPTS", "MAVEN_ARGS", "JAVA_OPTS", "JAVA_TOOL_OPTIONS", "ANT_OPTS", "CLASSPATH"),
    ),
    "Gradle": Tool(
        kept=("$GRADLE_USER_HOME",),
        # Not the daemon's logs, which hold its environment.
        caches=tuple(f"$GRADLE_USER_HOME/{name}" for name in ("caches/modules-2", "wrapper", "jdks")),
        settings=(
            Settings(
                Format.PROPERTIES,
                ("$GRADLE_USER_HOME/gradle.properties",),
                r"org\.gradle\.(jvmargs|java\..+|console|warning\.mode|logging\..+|priority|daemon\..+)"
                r"|kotlin\.(code\.style|daemon\.jvmargs)",
                reads=r"org\.gradle\.java\.home",
            ),
            Settings(Format.SCRIPT, ("$GRADLE_USER_HOME/init.gradle*", "$GRADLE_USER_HOME/init.d/*.gradle*")),
        ),
        variables=("GRADLE_OPTS",),
    ),
    "Ruby": Tool(
        toolchains=("$RBENV_ROOT", "~/.rubies", "~/.rvm/rubies"),
        caches=(
            "$GEM_HOME", "$BUNDLE_PATH", "~/.gem/ruby", "$XDG_DATA_HOME/gem/ruby", "$XDG_CACHE_HOME/gem",
            "~/.bundle/cache",
        ),
        settings=(
            Settings(Format.YAML, ("~/.gemrc", "$XDG_CONFIG_HOME/gem/gemrc"), ":sources|gem|install|update"),
            Settings(
                Format.YAML,
                ("~/.bundle/config",),
                r"(bundle-)?(path|with|without|mirror--.+|build--.+|gem--(test|ci|linter)|gemfile)",
                "BUNDLE_",
                moves={"bundle-path": "BUNDLE_PATH"},
            ),
            Settings(Format.VERSIONS, ("^/.ruby-version",)),
        ),
        variables=("RBENV_VERSION", "RUBYOPT"),
    ),
    "C": Tool(caches=("$CCACHE_DIR", "~/.ccache", "~/.conan2/p"), variables=("MAKEFLAGS", "CMAKE_GENERATOR")),
    "other languages": Tool(
        toolchains=("~/.dotnet/tools", "~/.ghcup", "~/.opam", "~/.juliaup"),
        caches=(
            "~/.nuget/packages", "~/.pub-cache/hosted", "~/.hex/packages", "~/.mix/archives",
            "~/.cabal/packages", "$XDG_CACHE_HOME/composer/files", "$XDG_CACHE_HOME/zig",
        ),
    ),
    "models": Tool(caches=("$HF_HOME/hub", "$XDG_CACHE_HOME/torch/hub")),  # the token lies beside `hub`
}  # fmt: skip
VARIABLES = frozenset(name for tool in TOOLS.values() for name in tool.variables)
PREFIXES = tuple(kind.prefix for tool in TOOLS.values() for kind in tool.settings if kind.prefix)


def names_a_place(variable: str) -> bool:
    return variable.upper() in PLACES or variable in CERTIFICATE_VARIABLES or variable in SEARCH_PATHS


def concerning_tools(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in sorted(variables.items())
        if name == "PATH" or name in VARIABLES or names_a_place(name) or name.upper().startswith(PREFIXES)
    }
