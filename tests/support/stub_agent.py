"""A program that takes an agent's place. It runs its last argument in a shell."""

SCRIPT = '#!/bin/sh\nfor last; do :; done\neval "$last"\n'


def install(folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).unlink(missing_ok=True)
    (folder / name).write_text(SCRIPT)
    (folder / name).chmod(0o755)
