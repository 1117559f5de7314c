"""`pathguard check`"""

import os
from argparse import Namespace

from pathguard.base.display import describe, printable
from pathguard.cli.output import paint, print_json
from pathguard.cli.project import layers_of
from pathguard.guard import advice
from pathguard.guard.api import gate_of, guard_for
from pathguard.guard.refusal import Verdict
from pathguard.guard.resolve import Link


def run(options: Namespace) -> int:
    answers: list[tuple[str, Verdict, list[Link]]] = []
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
            answers.append((path, verdict, links))
    if options.json:
        print_json(
            [
                {"given": path, "access": options.access, **verdict._asdict()}
                | {"links": [link._asdict() for link in links]}
                for path, verdict, links in answers
            ]
        )
    else:
        for answer in answers:
            _show(*answer)
    return 0 if all(verdict.allowed for _, verdict, _ in answers) else 1


def _show(path: str, verdict: Verdict, links: list[Link]) -> None:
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
    for label, text in rows:
        print(f"  {paint(label.ljust(5), 'dim')}  {printable(text)}")
