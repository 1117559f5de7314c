"""`pathguard demo`: the guard, the sandbox and a rewind, each tried for real in a scratch folder."""

import tempfile
from argparse import Namespace
from pathlib import Path

from pathguard.cli.demo import commands, paths
from pathguard.cli.output import paint, print_json


def run(options: Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="pathguard-demo-") as folder:
        scratch = Path(folder).resolve()
        comparison = paths.compare(scratch, options.tries)
        trial = commands.attempt(scratch)
    held = comparison.held and (isinstance(trial, commands.NoSandbox) or trial.held)
    if options.json:
        of_guard = {"paths": comparison.table, "tries": comparison.tries, "race": comparison.race}
        print_json(of_guard | {"sandbox": trial.as_json(), "held": held})
    else:
        paths.show(comparison)
        trial.show()
        print()
        _conclude("The guard held.", "The guard did NOT hold.", is_well=comparison.held)
        if isinstance(trial, commands.Trial):
            _conclude("The sandbox held.", "The sandbox did NOT hold.", is_well=trial.was_refused)
            _conclude("The accident was rewound.", "The accident was NOT rewound.", is_well=trial.was_rewound)
    return 0 if held else 1


def _conclude(success: str, failure: str, *, is_well: bool) -> None:
    print(paint(success, "green") if is_well else paint(failure, "red"))
