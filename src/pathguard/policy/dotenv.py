"""Which env files are safe for the host to load. Gemini CLI loads a project's into its own environment.

An application's keys cannot be listed, so this lists the variables that make common programs run code or
send their traffic elsewhere. It is a best effort.
"""

import re

_STEERING = r"""
    BASH_ENV | BASH_FUNC_\S* | BASHOPTS | SHELLOPTS | PROMPT_COMMAND | PS[0-4] | ZDOTDIR | SHELL | PATH | HOME
  | XDG_\w+ | LD_\w+ | GCONV_PATH | OPENSSL_(?:CONF|MODULES|ENGINES) | SSL_CERT_(?:FILE|DIR)
  | EDITOR | VISUAL | PAGER | LESSOPEN | BROWSER | S(?:SH|UDO)_ASKPASS | RIPGREP_CONFIG_PATH
  | NODE_(?:OPTIONS|PATH|EXTRA_CA_CERTS|TLS_REJECT_UNAUTHORIZED) | BUN_OPTIONS | (?i:npm_config_\w+)
  | PYTHON(?:PATH|HOME|STARTUP|USERBASE|WARNINGS|BREAKPOINT|PYCACHEPREFIX|PLATLIBDIR)
  | (?:PIP|UV)_\w{0,99}INDEX\w*
  | PERL5?(?:OPT|LIB) | RUBY(?:OPT|LIB) | (?:JAVA_TOOL|_JAVA|JDK_JAVA)_OPTIONS | (?i:(?:https?|all)_proxy)
  | GIT_(?:CONFIG\w*|SSH\w*|TRACE\w*|\w*(?:DIR|PATH|EDITOR|PAGER))
  | GIT_(?:EXTERNAL_DIFF|ASKPASS|PROXY_COMMAND|WORK_TREE)
  | GEMINI_(?:CLI|SANDBOX|SYSTEM|WRITE)\w* | (?:BUILD_)?SANDBOX(?:_(?:FLAGS|MOUNTS|ENV))?
  | GOOGLE_(?:GEMINI|VERTEX)_BASE_URL | CODE_ASSIST_ENDPOINT | CLAUDE_CONFIG_DIR | CODEX_HOME
"""
# Nothing, a switch, or Node's usual memory limit. A quote on a later line could still be the value.
_HARMLESS_VALUE = r"""=[ \t]*+(["']?)(?:true|false|--max[-_]old[-_]space[-_]size=\d+)?\2[ \t]*$(?!\s*["'`])"""
_SETTING = rf"(?mx)^[^\w\#\n]*(?:export\s+'?)?({_STEERING})(?![\w.-])(?!{_HARMLESS_VALUE})(?='?\s*[=:])"


def steering_variables(content: bytes) -> list[str]:
    text = content.decode(errors="replace")
    readings = (
        "\n".join(text.splitlines()),
        re.sub(r"\r\n?", "\n", text),
    )  # loaders differ on what ends a line
    return list(dict.fromkeys(match[1] for each in readings for match in re.finditer(_SETTING, each)))
