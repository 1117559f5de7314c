"""Each test that Landlock is spared exists, and the manual tells of the reason."""

import re

from support.differences import DIFFERENCES, NEEDING_A_HOST, NEEDING_NAMESPACES
from support.manual import TOP


def test_each_difference_is_a_row_of_the_manuals_table():
    rows = re.findall(r"(?m)^\| (.+?) \|", (TOP / "docs/landlock.md").read_text())
    assert DIFFERENCES.keys() - set(rows) == set()


def test_each_name_is_one_tests():
    defined = "".join(path.read_text() for path in (TOP / "tests/sandbox").rglob("test_*.py"))
    names = [*NEEDING_NAMESPACES, *NEEDING_A_HOST]
    assert [name for name in names if "::" not in name and defined.count(f"def {name}(") != 1] == []
