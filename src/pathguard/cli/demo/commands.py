"""A command that is refused and an accident that is rewound, by the command line as a user would type it."""

import os
import shlex
import site
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

from pathguard.base.display import printable
from pathguard.cli.output import paint

_PRIVATE = "a private plan"
_SOURCE = b"print('a day of work')\n"
_WIDTH = 100


class Step(NamedTuple):
    command: str
    output: str
    status: int


class NoSandbox(NamedTuple):
    reason: str

    def as_json(self) -> dict[str, object]:
        return {"available": False, "reason": self.reason}

    def show(self) -> None:
        print(
            paint("\nNo sandbox works on this machine,", "yellow"), "so no command was refused or rewound.\n"
        )
        _print_wrapped(self.reason)


class Trial(NamedTuple):
    refusal: list[Step]
    accident: list[Step]
    was_refused: bool
    was_rewound: bool

    @property
    def held(self) -> bool:
        return self.was_refused and self.was_rewound

    def as_json(self) -> dict[str, object]:
        steps = [step._asdict() for step in (*self.refusal, *self.accident)]
        return {"available": True, "refused": self.was_refused, "rewound": self.was_rewound, "steps": steps}

    def show(self) -> None:
        for title, text, steps in (
            ("A refusal.", "A command in the sandbox reaches for a file beside the project.", self.refusal),
            ("An accident.", "A command deletes work that was never committed.", self.accident),
        ):
            print(paint(f"\n{title}", "bold"), f"{text}\n")
            for step in steps:
                print(paint(f"  $ {step.command}", "cyan"))
                _print_wrapped(step.output)


def attempt(scratch: Path) -> Trial | NoSandbox:
    project = scratch / "app"
    source = project / "src/main.py"
    source.parent.mkdir(parents=True)
    source.write_bytes(_SOURCE)
    (scratch / "plan.txt").write_text(f"{_PRIVATE}\n")
    (project / "pathguard.toml").touch()  # or a repository around the scratch folder would be the project
    (scratch / "home").mkdir()
    # Without the XDG variables, pathguard's settings and state are those of the scratch home. Python's
    # per-user packages stay where they are, since pathguard may be among them.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    variables |= {"HOME": str(scratch / "home"), "PYTHONUSERBASE": site.getuserbase()}

    def enter(command: str) -> Step:
        program, *arguments = shlex.split(command)
        start = [sys.executable, "-P", "-m", "pathguard"] if program == "pathguard" else [program]
        done = subprocess.run(
            [*start, *arguments],
            cwd=project,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        return Step(command, done.stdout, done.returncode)

    if (probe := enter("pathguard run --no-journal -- true")).status:
        return NoSandbox(probe.output)
    unconfined, confined = enter("cat ../plan.txt"), enter("pathguard run -- cat ../plan.txt")
    accident = [enter("pathguard run -- rm -rf src"), enter("cat src/main.py")]
    was_deleted = not source.exists()
    accident += [enter("pathguard rewind"), enter("cat src/main.py")]
    return Trial(
        [unconfined, confined],
        accident,
        was_refused=_PRIVATE in unconfined.output
        and confined.status == 1
        and _PRIVATE not in confined.output,
        was_rewound=was_deleted and source.exists() and source.read_bytes() == _SOURCE,
    )


def _print_wrapped(output: str) -> None:
    for line in output.splitlines():
        pieces = textwrap.wrap(printable(line), _WIDTH, break_long_words=False, break_on_hyphens=False)
        print(textwrap.indent("\n".join(pieces), "  "))
