"""Keeping the user's own rules for commands, such as "never git push", in force.

An agent judges only the rewritten line, in which the script is one quoted word. So the line names the
script's commands once more, where the agent's parser sees them and no shell runs them.
"""

import re
import shlex

_HERE_DOCUMENT = r"""(?ms)(?<!<)<<-?[ \t]*['"\\]?(\w+)\b['"]?([^\n]*\n).*?^\t*\1$"""
_TOKEN = r"""(?sx) \#[^\n]* | (?P<redirect> \d*[<>]+[&|]?(?!\() | &>>? ) | (?P<end> [;&|()`\n] )
    | (?P<word> (?: \\. | '[^']*' | "(?:\\.|[^"\\])*" | [^\s;&|()<>`'"\\] )+ )"""
_BEFORE_A_COMMAND = r"(?s)[!{}]|if|then|elif|else|fi|while|until|do|done|esac|time|coproc|\w+\+?=.*"
_NOT_COMMANDS = ("for", "select", "case", "function", "in", "[[", "]]")
_LONGEST_WORD = 200
_MOST_HERE_DOCUMENTS = 100  # each unclosed one costs a scan to the end, and a hook has a time limit


def mention(script: str, *, has_aliases: bool = False) -> str:
    """A statement that does nothing. Each word is quoted anew, so a misread script cannot make it act.

    A bare name could be an alias such as `a && b`, whose second half would run. Quoting it prevents that,
    but hides it from the rules of the agents whose shells load no aliases.
    """
    quote = "'" if has_aliases else ""
    lines = (f"{quote}{name}{quote} {shlex.join(rest)}".rstrip() for name, *rest in _commands(script))
    commands = dict.fromkeys(lines)
    return f"true || {' || '.join(commands)}; " if commands else ""


def _commands(script: str) -> list[list[str]]:
    found: list[list[str]] = [[]]
    nested: list[list[str]] = []
    is_target = False
    if script.count("<<") <= _MOST_HERE_DOCUMENTS:
        script = re.sub(_HERE_DOCUMENT, r"\2", script)
    for token in re.finditer(_TOKEN, script.replace("\\\n", "")):
        if token["end"]:
            found.append([])
        elif word := token["word"]:
            if not word.startswith("'"):
                for inner in re.findall(r"\$\(([^()]*)\)|`([^`]*)`", word):
                    nested += _commands("".join(inner))
            plain = _unquoted(word)
            if not is_target and (found[-1] or not re.fullmatch(_BEFORE_A_COMMAND, plain)):
                found[-1].append(plain)
        is_target = bool(token["redirect"])
    # An odd name, such as what is left of an expression, would only make the agent give up on the line.
    named = [words for words in found if words and re.fullmatch(r"(?a)[\w./][\w./+-]*", words[0])]
    return [words for words in named if words[0] not in _NOT_COMMANDS] + nested


def _unquoted(word: str) -> str:
    plain = re.sub(
        r"""(?s)\\(.)|'([^']*)'|"((?:\\.|[^"\\])*)["]""", lambda m: m[1] or m[2] or m[3] or "", word
    )
    return plain.partition("\n")[0][:_LONGEST_WORD]
