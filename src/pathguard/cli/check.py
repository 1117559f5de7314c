"""`pathguard check`"""

import os
from argparse import Namespace
from typing import NamedTuple

from pathguard.base.display import describe, printable
from pathguard.cli.output import paint, print_json
from pathguard.cli.project import layers_of
from pathguard.guard import advice
from pathguard.guard.api import gate_of, guard_for
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Access, Verdict
from pathguard.guard.resolve import Link
from pathguard.policy.commands import Change, Outcome, kind_of, outcome_of

_FOR_A_COMMAND = {
    Outcome.ALLOW: "may do this",
    Outcome.CHECK: "may do this, if the content passes a check",
    Outcome.SET_ASIDE: "may have its new file set aside instead",
    Outcome.IF_MADE: "may do this only if a command made it",
    Outcome.REFUSE: "is refused",
}


class _Answer(NamedTuple):
    given: str
    verdict: Verdict
    links: list[Link]
    outcome: Outcome | None  # for a command's change in a root


def run(options: Namespace) -> int:
    answers: list[_Answer] = []
    with guard_for(layers_of(options)) as guard:
        for path in options.paths:
            try:
                verdict, links = gate_of(guard).run(advice.explain, os.path.expanduser(path), options.access)
                # The guard does not look outside, so without a slash it names the folder above. Only
                # deleting needs that one.
                if verdict.reason == "outside" and options.access != "delete" and os.path.isdir(verdict.path):
                    verdict = guard.check(os.path.join(os.path.expanduser(path), ""), options.access)
            except (OSError, ValueError) as error:
                verdict, links = Verdict(False, None, "", None, describe(error)), []
            answers.append(
                _Answer(path, verdict, links, _for_a_command(gate_of(guard), verdict, options.access))
            )
    if options.json:
        print_json(
            [
                {"given": path, "access": options.access, **verdict._asdict()}
                | {"links": [link._asdict() for link in links]}
                | {"command": outcome and outcome.name.lower().replace("_", " ")}
                for path, verdict, links, outcome in answers
            ]
        )
    else:
        for answer in answers:
            _show(*answer)
    return 0 if all(answer.verdict.allowed for answer in answers) else 1


def _for_a_command(gate: Gate, verdict: Verdict, access: Access) -> Outcome | None:
    if access == "read" or not verdict.path or not gate.roots.locate(verdict.path):
        return None
    exists, is_folder = os.path.lexists(verdict.path), os.path.isdir(verdict.path)
    change = Change.REMOVE if access == "delete" else Change.WRITE if exists else Change.CREATE
    place = gate.rulebook.for_changing(verdict.path).place(verdict.path, is_folder)
    is_new_secret = place.denied is not None and not os.path.lexists(place.denied.path)
    return outcome_of(change, kind_of(place, is_folder, is_new_secret=is_new_secret), place)


def _show(path: str, verdict: Verdict, links: list[Link], for_a_command: Outcome | None) -> None:
    refused = f"refused ({verdict.reason})" if verdict.reason else "error"
    outcome = paint("allowed", "green") if verdict.allowed else paint(refused, "red")
    print(f"{paint(printable(path), 'bold')}: {outcome}")
    rows = [("link", f"{link.path} -> {link.target}") for link in links]
    if verdict.path:
        rows.append(("lands", verdict.path + ("" if os.path.lexists(verdict.path) else " (does not exist)")))
    if verdict.rule:
        rows.append(("rule", verdict.rule))
    if not verdict.allowed:
        rows.append(("why", verdict.message))
    if for_a_command and for_a_command is not (Outcome.ALLOW if verdict.allowed else Outcome.REFUSE):
        rows.append(("but", f"a command in the sandbox {_FOR_A_COMMAND[for_a_command]}"))
    for label, text in rows:
        print(f"  {paint(label.ljust(5), 'dim')}  {printable(text)}")
