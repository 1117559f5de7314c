import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathguard.sandbox.network.tls import HelloError, Incomplete, server_names
from support.hellos import in_records, made_hello, real_hello

LISTS = st.lists(st.lists(st.binary(max_size=30), max_size=3), max_size=3)


@pytest.mark.parametrize(("name", "found"), [("good.test", [b"good.test"]), (None, [])])
def test_a_real_hello(name, found):
    assert server_names(real_hello(name)) == found


@given(LISTS, st.integers(1, 200), st.data())
def test_no_split_hides_a_name_or_brings_an_early_verdict(lists, size, data):
    hello = in_records(made_hello(*lists), size)
    assert server_names(hello + data.draw(st.binary())) == [name for names in lists for name in names]
    with pytest.raises(Incomplete):
        server_names(hello[: data.draw(st.integers(0, len(hello) - 1))])


@given(LISTS, st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=4))
def test_damage_gives_names_that_are_there_or_a_known_error(lists, changes):
    hello = bytearray(made_hello(*lists))
    for at, byte in changes:
        hello[at % len(hello)] = byte
    try:
        found = server_names(bytes(hello))
    except (HelloError, Incomplete):
        return
    assert all(name in hello for name in found)


@pytest.mark.parametrize(
    "data",
    [
        b"\x15\3\1\0\2\1\0" + made_hello([b"a"]),
        b"\x16\3\1\0\0" + made_hello([b"a"]),
        b"\x16\3\1\0\4\2\0\0\0",
        in_records(bytes(5) + b"\1\xff\xff\xff" + bytes(70000), 16000),
    ],
    ids=["alert first", "empty record", "not a hello", "endless"],
)
def test_a_malformed_hello(data):
    with pytest.raises(HelloError):
        server_names(data)
