"""The decision alone. The resolver is a table, and the connector records and never dials."""

from types import SimpleNamespace

import pytest

from pathguard import SandboxError
from pathguard.policy.hosts import parse_endpoint, parse_rules
from pathguard.sandbox.network import dialer
from pathguard.sandbox.network.decision import HostPolicy, Refused
from pathguard.sandbox.network.dialer import is_own
from pathguard.sandbox.network.failure import Failure
from pathguard.sandbox.network.upstream import Upstreams

PUBLIC, PUBLIC_6 = "93.184.216.34", "2606:2800:220:1::1"
SPECIAL = [
    "127.0.0.1", "0.0.0.0", "10.1.2.3", "172.31.0.1", "192.168.1.1", "169.254.169.254", "100.100.100.200",
    "168.63.129.16", "224.0.0.1", "255.255.255.255", "2130706433", "0x7f.1", "::1", "::", "fe80::1",
    "fd00:ec2::254", "ff02::1", "::ffff:10.0.0.1", "::127.0.0.1", "64:ff9b::a00:1", "2002:7f00:1::",
]  # fmt: skip
CHAINED = {"https_proxy": "http://proxy.test:3128"}


@pytest.fixture(autouse=True)
def no_own_address(monkeypatch):
    monkeypatch.setattr(dialer, "is_own", lambda _: False)


class Trial:
    def __init__(self, rules, *answers, environment=None, dead=(), source="192.0.2.1"):
        self.asked, self.dialled = [], []

        def resolve(name):
            self.asked.append(name)
            return answers[len(self.asked) - 1] if answers else dialer.look_up("unknown.invalid")

        def record(*target):
            self.dialled.append(target)
            if target[0] in dead:
                raise TimeoutError("timed out")
            return SimpleNamespace(getsockname=lambda: (source, 1), close=lambda: None)

        policy = HostPolicy(parse_rules(rules.split()))
        self._dialer = dialer.Dialer(policy, Upstreams(environment or {}), resolve, record)

    def dial(self, authority="a.test:443"):
        self._dialer.dial(parse_endpoint(authority), is_tunnel=True)
        return self.dialled

    def refusal(self, authority="a.test:443"):
        before = list(self.dialled)
        with pytest.raises(Refused) as caught:
            self.dial(authority)
        assert self.dialled == before
        return str(caught.value)


@pytest.mark.parametrize(("authority", "flag"), [("b.test:443", "b.test`"), ("a.test:22", "a.test:22`")])
def test_a_refused_name_is_never_looked_up(authority, flag):
    trial = Trial("a.test", [PUBLIC])
    assert f"`pathguard allow host {flag}" in trial.refusal(authority)
    assert trial.asked == []
    allowed = Trial(authority, [PUBLIC])
    assert allowed.dial(authority) and allowed.asked == [authority.partition(":")[0]]


@pytest.mark.parametrize("address", SPECIAL)
def test_a_special_address_must_be_named(address):
    assert "local or private" in Trial("* a.test", [address]).refusal()
    assert "local or private" in Trial("*", [address], environment=CHAINED).refusal()
    assert "local or private" in Trial("*").refusal(f"[{address}]:80" if ":" in address else f"{address}:80")
    assert len(Trial(f"a.test {address}", [address]).dial()) == 1


def test_an_address_is_named_for_its_ports_only():
    assert "`pathguard allow host 10.0.0.1`" in Trial("a.test 10.0.0.1:22", ["10.0.0.1"]).refusal()


def test_only_a_checked_address_is_dialled():
    assert Trial("*", ["10.0.0.1", PUBLIC]).dial() == [(PUBLIC, 443)]
    assert Trial("* 10.0.0.1", ["10.0.0.1", PUBLIC]).dial() == [("10.0.0.1", 443)]


def test_an_answer_that_changes():
    trial = Trial("a.test", [PUBLIC], ["127.0.0.1"])
    assert (trial.dial(), trial.asked) == ([(PUBLIC, 443)], ["a.test"])
    assert "leads to 127.0.0.1" in trial.refusal()


def test_the_machines_own_public_address(monkeypatch):
    assert is_own("127.0.0.2")
    with pytest.raises(Refused):
        Trial("*", [PUBLIC], source=PUBLIC).dial()
    monkeypatch.setattr(dialer, "is_own", PUBLIC.__eq__)
    assert "local or private" in Trial("*", [PUBLIC]).refusal()


def test_dead_addresses_take_turns_by_family_and_are_given_up():
    addresses = [f"{PUBLIC_6}{digit}" for digit in range(5)] + [PUBLIC]
    trial = Trial("*", addresses, dead=addresses)
    with pytest.raises(Failure) as caught:
        trial.dial()
    assert (caught.value.status, len(trial.dialled), trial.dialled[1][0]) == (504, 4, PUBLIC)


def test_an_upstream_gets_no_name_with_a_private_answer():
    assert "10.0.0.1" in Trial("*", [PUBLIC, "10.0.0.1"], environment=CHAINED).refusal()


def test_only_an_upstream_can_do_without_dns():
    assert Trial("*", environment=CHAINED).dial() == [("proxy.test", 3128)]
    with pytest.raises(Failure, match="not known"):
        Trial("*").dial()


@pytest.mark.parametrize(
    ("exempt", "is_direct"),
    [
        *((text, True) for text in ("*", "b, .test", "*.TEST", "a.test.", "a.test:443")),
        *((text, False) for text in ("", ".", "est", "a.test:80")),
    ],
)
def test_no_proxy(exempt, is_direct):
    trial = Trial("*", [PUBLIC], environment=CHAINED | {"NO_PROXY": exempt})
    assert trial.dial()[0][0] == (PUBLIC if is_direct else "proxy.test")


@pytest.mark.parametrize("url", ["socks5://a:MARK@p.test", "http://p.test:x", "http://", "http://p..test"])
def test_an_unusable_upstream_is_not_gone_around(url):
    with pytest.raises(
        SandboxError, match=r"^ALL_PROXY is not an http:// proxy, so it cannot be chained to.$"
    ):
        Upstreams({"ALL_PROXY": url})
