"""`pathguard diff`"""

from argparse import Namespace

from pathguard.cli.output import print_diff
from pathguard.cli.project import layers_of
from pathguard.guard.api import guard_for
from pathguard.journal.api import Journal


def run(options: Namespace) -> int:
    with guard_for(layers_of(options)) as guard, Journal(guard) as journal:
        print_diff(journal.diff(options.id, since=options.since, stat=options.stat))
    return 0
