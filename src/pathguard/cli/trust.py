"""`pathguard trust`"""

from argparse import Namespace

from pathguard.base.display import printable, quoted
from pathguard.base.errors import PolicyError
from pathguard.cli.output import as_written, paint, print_table
from pathguard.cli.project import root_of
from pathguard.policy import trust
from pathguard.policy.defaults import PROJECT_FILE
from pathguard.policy.layers import Layer, canonical_project, gather, read_project_file
from pathguard.policy.model import dotted


def run(options: Namespace) -> int:
    project = canonical_project(root_of(options))
    path = f"{project.rstrip('/')}/{PROJECT_FILE}"
    if options.revoke:
        print(f"{printable(path)} {'is no longer' if trust.revoke(path) else 'was not'} trusted.")
        return 0
    file = read_project_file(project)
    if file is None:
        raise PolicyError(f"there is no {PROJECT_FILE} in {quoted(project)}, so nothing to trust")
    gather(project, Layer(path, file.policy), load=False)  # a file that cannot take effect fails here
    roots = file.roots
    trust.grant(file.path, file.data, roots)
    rows = [
        [
            dotted(key),
            as_written(entry),
            printable(f"-> {roots[entry]}" if entry in roots else ""),
        ]
        for key, entries in file.widenings.items()
        for entry in entries
    ]
    print(f"{paint('Trusted', 'green')} {printable(path)}.", "It grants:" if rows else "It only tightens.")
    print_table(rows)
    print("Any change to the file, or to where its folders lead, needs trusting again.")
    return 0
