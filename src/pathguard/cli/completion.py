"""`pathguard completion`: shtab turns the argument parser into a script, so a Tab starts no Python."""

from argparse import Namespace

import shtab

from pathguard.cli.arguments import grammar
from pathguard.policy.hosts import PRESETS

_PRESETS = " ".join(PRESETS)

# shtab knows nothing of a command inside a command. These hand the words after `run --` to the shell's own
# completion, as for sudo.
_ZSH_COMMAND = """
_pathguard_command() {
  if [[ $words[1] == -- ]] && (( CURRENT > 1 )); then
    shift words
    (( CURRENT-- ))
  fi
  _normal
}
"""
_FISH_COMMAND = """
function _pathguard_command
  set -l words (commandline -opc)
  if set -l dashes (contains -i -- -- $words)
    set -e words[1..$dashes]
    complete -C (string join -- ' ' (string escape -- $words) (commandline -ct))
  else if test $_shtab_pathguard_npos -eq 0
    __fish_complete_command
  else
    __fish_complete_path (commandline -ct)
  end
end
"""
# In bash, shtab runs a completer in a subshell, where another command's completion cannot set its options.
# So this goes around shtab's function.
_BASH_COMMAND = """
_pathguard_program() {
  compgen -c -- "$1"
}

_pathguard() {
  local at
  for ((at = 2; at < COMP_CWORD; at++)); do
    [[ ${COMP_WORDS[1]} == run && ${COMP_WORDS[at]} == -- ]] || continue
    if declare -F _command_offset >/dev/null; then  # from the bash-completion package
      _command_offset $((at + 1))
    elif ((at + 1 == COMP_CWORD)); then
      mapfile -t COMPREPLY < <(_pathguard_program "$2")
    fi
    return
  done
  if [[ $2 == @* && " ${COMP_WORDS[*]} " =~ \\ (allow\\ .*host|--allow-host)\\  ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$_pathguard_presets" -- "$2")
    return
  fi
  # With no match bash offers files, and an entry's number is none.
  [[ ${COMP_WORDS[1]} =~ ^(diff|rewind|undo)$ && $2 != [~$]* ]] && compopt +o default
  # bash has cut words such as @npm, host:22 and A=1 in pieces, each of which shtab would count.
  local word words=() is_cut=
  for word in "${COMP_WORDS[@]:0:COMP_CWORD}"; do
    if [[ $word == = && ${words[-1]} == --* ]]; then
      continue
    elif [[ $is_cut || ($word == [:=]* && ${words[-1]} != --*) ]]; then
      words[-1]+=$word
    else
      words+=("$word")
    fi
    [[ $word =~ ^[:=@]+$ ]] && is_cut=yes || is_cut=
  done
  local COMP_WORDS=("${words[@]}" "$2") COMP_CWORD=${#words[@]}
  _shtab_pathguard "$@"
}
complete -o bashdefault -o default -F _pathguard pathguard
"""
_ZSH_VALUE = f"""
_pathguard_value() {{
  if [[ $PREFIX == @* ]]; then compadd {_PRESETS}; else _files; fi
}}
"""
_FISH_VALUE = f"""
function _pathguard_value
  if contains host (commandline -opc)
    string split ' ' '{_PRESETS}'
  else
    __fish_complete_path (commandline -ct)
  end
end
"""
_BY_METAVAR: dict[object, shtab.CompleteType] = {
    "DIR": shtab.DIRECTORY,
    "PATH": shtab.FILE,
    "PATTERN": shtab.FILE,
    "VALUE": {
        "zsh": "_pathguard_value",
        "fish": "(_pathguard_value)",
        "preamble": {"zsh": _ZSH_VALUE, "fish": _FISH_VALUE},
    },
    "HOST": {"zsh": f"({_PRESETS})", "fish": _PRESETS},
    "ID": {"zsh": "()"},  # with no completer at all, zsh offers no flag in its place
    "CMD": {
        "bash": "_pathguard_program",
        "zsh": "_pathguard_command",
        "fish": "(_pathguard_command)",
        "preamble": {"zsh": _ZSH_COMMAND, "fish": _FISH_COMMAND},
    },
}


def run(options: Namespace) -> int:
    parser, commands = grammar()
    for command in commands.values():
        command.description = None  # so that a menu shows the one-line summary
        for action in command._actions:
            if completer := _BY_METAVAR.get(action.metavar):
                vars(action)["complete"] = completer
    print(shtab.complete(parser, options.shell))
    if options.shell == "bash":
        print(f"_pathguard_presets='{_PRESETS}'{_BASH_COMMAND}")
    return 0
