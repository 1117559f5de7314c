"""While a command races its own opens, binds and connects, it reaches nothing that is closed to it.

The controls, which lose each of these races, are in `test_races.py`.
"""

import pytest

from support.racing_host import require_held


def test_no_open_reads_a_denied_file_or_one_outside(either):
    require_held(either, "open")


@pytest.mark.parametrize("job", ["tcp", "unix"])
def test_no_connect_reaches_the_hosts_listener(either, job):
    require_held(either, job)


def test_no_bind_makes_a_name_that_is_guarded_or_outside(either):
    require_held(either, "bind")


def test_no_bind_takes_a_share_of_the_hosts_port(landlocked):
    require_held(landlocked, "port")
