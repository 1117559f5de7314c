"""A mistyped command line gets the likely right one, and the help that has its flags."""

import pytest

from pathguard.cli.arguments import parse


@pytest.mark.parametrize(
    ("words", "advice", "helping"),
    [
        ("rewnd", "Did you mean `rewind`?", ""),
        ("help rewnd", "Did you mean `rewind`?", ""),
        ("claude", "Did you mean `pathguard agent claude`?", ""),
        ("frobnicate", "choose from", ""),
        ("agent cluade", "Did you mean `claude`?", " agent"),
        ("agent cursor", "`pathguard init cursor`", " agent"),
        ("agent --resume claude", "go after its name", " agent"),
        ("agent --model opus claude", "go after its name", " agent"),
        ("allow pypi.org", "`pathguard allow host pypi.org`", " allow"),
        ("allow 5432", "`pathguard allow port 5432`", " allow"),
        ("allow ../a;b", "`pathguard allow read '../a;b'`", " allow"),
        ("allow wirte x", "Did you mean `write`?", " allow"),
        ("allow --list", "unrecognized arguments: --list\n", " allow"),
        ("rewind -n", "unrecognized arguments: -n\n", " rewind"),
        ("log -5", "unrecognized arguments: -5\n", " log"),
        ("run --alow-host=a true", "Did you mean `--allow-host`?", " run"),
    ],
)
def test_advice(capsys, words, advice, helping):
    with pytest.raises(SystemExit) as exited:
        parse(words.split())
    said = capsys.readouterr().err
    assert advice in said and said.endswith(f"Try 'pathguard{helping} --help'.\n")
    assert exited.value.code == (125 if helping in (" agent", " run") else 2)


@pytest.mark.parametrize("command", ["", "rewind", "agent"])
def test_help_is_taken_as_the_flag(capsys, command):
    with pytest.raises(SystemExit) as exited:
        parse(["help", *command.split()])
    assert exited.value.code == 0 and capsys.readouterr().out.startswith(f"usage: pathguard {command}")
