"""How much room pathguard's state takes."""

import os
from typing import NamedTuple

from pathguard.base.display import in_units, printable
from pathguard.base.locations import state_folder
from pathguard.sandbox.state.inventory import state_folders
from pathguard.sandbox.state.trees import size_of


class Total(NamedTuple):
    folder: str
    projects: int
    bytes: int


def examine() -> Total:
    top = os.path.realpath(state_folder())
    return Total(top, len(state_folders(top)), size_of(top))


def print_report(total: Total) -> None:
    projects = f"{total.projects:,} project{'s' * (total.projects != 1)}"
    print(f"State: {in_units(total.bytes)} for {projects}, in {printable(total.folder)}.")
    print("  `pathguard clean` lists the projects, and frees what is safe to free.\n")
