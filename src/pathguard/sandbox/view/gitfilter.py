"""Keeping the user's unstaged edits to protected files out of what `git stash` and pre-commit save.

Both save all unstaged edits, reset the files, and later apply what they saved. A protected file cannot be
reset, so it still has its edit then. Git applies all or nothing, and so the edits to every other file would
be lost too. With this clean filter, such a file seems unchanged while git saves.

It must never seem so to a git that writes the real index, as even `git diff` does. The user's own git would
then take the file for clean, and overwrite it. So the filter acts only on a stash's temporary index, and for
`git diff-index --binary`, which writes none.

The filter is an aid and no wall: a command that turns it off gains nothing.
"""

import re
from collections.abc import Iterable, Iterator

from pathguard.git.config import Setting
from pathguard.git.index import work_tree_of

SCRIPT_NAME = "gitfilter"
# An edit that is left out of a stash and then reset would be lost, and the patterns hold in every repository.
# So the script checks that the broker guards this file: `access` refuses a write that the mode would allow.
SCRIPT = rb"""
git=$1 file=$2
is_saving() {
    case ${GIT_INDEX_FILE##*/} in index*.stash.[0-9]*) return 0 ;; esac
    tr '\0\n' '\n ' <"/proc/$git/cmdline" | {
        read -r word
        while read -r word; do
            case $word in -c | -C) read -r word ;; -*) ;; *) break ;; esac
        done
        [ "$word" = diff-index ] && grep -qx -e --binary
    }
}
if is_saving && [ ! -w "./$file" ] && [ -n "$(find "./$file" -prune -perm -u+w)" ] &&
    staged=$(git rev-parse -q --verify ":0:$file"); then
    git cat-file blob "$staged" | cmp -s - "./$file" ||
        echo "pathguard: A protected file keeps the user's edit, so git saves the other edits without it." >&2
    exec git cat-file blob "$staged"
fi
exec cat
"""


def settings(folder: str) -> list[Setting]:
    """`folder` holds the script."""
    quoted = folder.replace("'", "'\\''").replace("%", "%%")
    return [Setting("filter.pathguard.clean", f"exec sh '{quoted}/{SCRIPT_NAME}' $PPID %f")]


def attributes(protected: Iterable[str]) -> Iterator[str]:
    for path in protected:
        if (work_tree := work_tree_of(path.rpartition("/")[0])) and "/.git/" not in f"{path}/":
            pattern = re.sub(r"[^\w./-]", "*", path[len(work_tree.rstrip("/")) :])
            yield from (f"{pattern} filter=pathguard", f"{pattern}/** filter=pathguard")
