"""The resolver's wire format, and its decisions."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathguard.policy.hosts import parse_rules
from pathguard.sandbox.network import dns
from pathguard.sandbox.network.decision import HostPolicy
from pathguard.sandbox.network.listening import BLOCK, stand_in_address
from pathguard.sandbox.network.resolver import MOST_NAMES, Resolver
from support.queries import query

LABELS = st.lists(st.from_regex(rb"\A[A-Za-z0-9_-]{1,20}\Z"), min_size=1, max_size=5)


def resolver(*rules):
    return Resolver(1, lambda: HostPolicy(parse_rules(rules)))


def ask(resolver, name, type=dns.A):
    return resolver.answer(dns.parse(query(name.encode().split(b"."), type)))


@given(LABELS, st.integers(0, 0xFFFF), st.binary(max_size=20))
def test_a_question_is_read_and_echoed(labels, type, extra):
    question = dns.parse((packet := query(labels, type)) + extra)
    assert question == (b".".join(labels).decode().lower(), type, packet)
    reply = dns.reply(question, dns.Code.NOERROR, "198.18.0.2")
    assert struct.unpack_from("!6H", reply) == (0x1234, 0x8180, 1, type == dns.A, 0, 0)
    assert reply[12:].startswith(packet[12:])
    assert reply.endswith(bytes([198, 18, 0, 2])) or type != dns.A


@given(LABELS, st.data())
def test_a_damaged_query_gets_no_answer_or_a_bounded_one(labels, data):
    packet = bytearray(query(labels))
    for at in data.draw(st.lists(st.integers(0, len(packet) - 1), max_size=3)):
        packet[at] = data.draw(st.integers(0, 255))
    if question := dns.parse(bytes(packet[: data.draw(st.integers(0, len(packet)))])):
        assert len(dns.reply(question, *resolver("*").answer(question)[:2])) <= len(packet) + 16


@pytest.mark.parametrize(
    "packet",
    [
        b"",
        query([b"a"])[:-1],
        query([b"a" * 63] * 4),
        query([b"a"])[:12] + b"\xc0\x0c\0\1\0\1",
        query([b"a"]).replace(b"\1\0\0\1", b"\x81\0\0\1", 1),
        query([b"a"]).replace(b"\1\0\0\1", b"\1\0\0\2", 1),
    ],
    ids=["empty", "cut short", "too long", "a loop", "a response", "two questions"],
)
def test_what_is_no_plain_query(packet):
    assert dns.parse(packet) is None


@given(
    st.lists(
        st.binary(min_size=1, max_size=8) | st.sampled_from([b"good", b"test", b"good.test", b"GOOD"]),
        max_size=4,
    )
)
def test_only_the_allowed_name_is_ever_looked_up(labels):
    answer = resolver("good.test").answer(dns.parse(query(labels)))
    assert answer.allowed_name == (
        "good.test" if [each.lower() for each in labels] == [b"good", b"test"] else None
    )


@pytest.mark.parametrize("name", ["127.0.0.1", "2130706433", "0x7f.1", "1.0.0.127.in-addr.arpa", "a.invalid"])
def test_what_is_no_hosts_name_has_no_address_even_under_a_star(name):
    assert ask(resolver("*"), name) == (dns.Code.NXDOMAIN, None, None)


def test_other_types_of_record_are_never_looked_up():
    assert [ask(resolver("a.test"), "a.test", type) for type in (16, dns.AAAA)] == [
        (dns.Code.NOERROR, None, None)
    ] * 2


def test_addresses_stay_in_the_block_and_never_mean_two_names():
    wild, own = resolver("*.a.test:22"), {stand_in_address(number) for number in range(2, BLOCK)}
    first = ask(wild, "first.a.test").address
    for number in range(3 * BLOCK):
        address = ask(wild, f"n{number}.a.test").address
        assert (address in own, wild.name_at(address)) == (True, f"n{number}.a.test")
        assert ask(wild, "first.a.test").address == first
    assert len(wild.wanted()) == MOST_NAMES
