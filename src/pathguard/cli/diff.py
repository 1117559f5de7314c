"""`pathguard diff`"""

from argparse import Namespace

from pathguard.cli.output import paint
from pathguard.cli.project import layers_of
from pathguard.guard.api import guard_for
from pathguard.journal.api import Journal
from pathguard.policy.display import printable

_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def run(options: Namespace) -> int:
    with guard_for(layers_of(options)) as guard, Journal(guard) as journal:
        text = journal.diff(options.id)
    in_hunk = False
    for line in text.split("\n")[:-1]:
        in_hunk = line.startswith("@@") or (in_hunk and line.startswith((" ", "+", "-", "\\")))
        style = _STYLES.get(line[:1]) if in_hunk else "bold"
        safe = printable(line, keep="\t")
        print(paint(safe, style) if style else safe)
    return 0
