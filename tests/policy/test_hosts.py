"""Host rules, and the spellings that must not change a verdict."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathguard import Policy
from pathguard.policy.hosts import (
    PRESETS,
    HostError,
    address_of,
    canonical_host,
    endpoint_of,
    parse_endpoint,
    parse_rules,
)

NAMES = st.lists(st.text("abcyz", min_size=1, max_size=8), min_size=1, max_size=4).map(".".join)
PIECES = [*"aZ019.:-_*[]/@%# \n\0ßü\u3002\uff11\u200d\ud800", "0x", "::", "ffff", "xn--", "https://", ":80"]
NOISE = st.lists(st.sampled_from(PIECES), max_size=10).map("".join) | st.text(max_size=20)


def allows(entry, authority):
    return any(rule.names(parse_endpoint(authority)) for rule in parse_rules([entry]))


@pytest.mark.parametrize(
    ("entry", "allowed", "refused"),
    [
        ("a.test", "a.test:80 A.Test.:443", "a.test:22 b.a.test:80 ba.test:80 a.test.b:80"),
        (" A.TEST.:8443 ", "a.test:8443", "a.test:443"),
        ("*.a.test", "b.a.test:80 c.b.a.test:443", "a.test:80 ba.test:80"),
        ("*", "a.test:443", "a.test:22"),
        ("*:22", "a.test:22", "a.test:443"),
        ("bücher.test", "xn--bcher-kva.test:80 BÜCHER\u3002test:80", "bucher.test:80"),
        ("faß.test", "xn--fa-hia.test:80", "fass.test:80"),
        ("127.0.0.2", "127.2:80 0x7f.2:80 0177.0.0.2:80 2130706434:80 [::ffff:7f00:2]:80", "127.0.0.1:80"),
        ("2001:DB8:0::1", "[2001:db8::1]:443", "[2001:db8::2]:443"),
        ("[2001:db8::1]:8080", "[2001:db8:0::1]:8080", "[2001:db8::1]:80"),
        ("https://ada:word@a.test/", "a.test:443", "a.test:80 ada:443"),
        ("git+ssh://git@a.test:22", "a.test:22", "a.test:443"),
        ("@PyPI", "pypi.org:443 files.pythonhosted.org:443", "test.pypi.org:443"),
        ("@npm", "registry.npmjs.org:443 repo.yarnpkg.com:443", "yarnpkg.com:443"),
        ("@go", "proxy.golang.org:443 sum.golang.org:443", "storage.googleapis.com:443"),
        (
            "@github",
            "uploads.github.com:443 release-assets.githubusercontent.com:443",
            "github-cloud.s3.amazonaws.com:443 someone.github.io:443",
        ),
    ],
)
def test_a_rule_covers_this_and_no_more(entry, allowed, refused):
    assert [each for each in f"{allowed} {refused}".split() if allows(entry, each)] == allowed.split()


def test_every_preset_parses():
    assert [rule.host for rule in parse_rules(PRESETS)] == [
        host for each in PRESETS.values() for host in each
    ]


@pytest.mark.parametrize(
    ("entry", "advice"),
    [
        ("https://a.test/simple/", "did you mean .a.test.\\? Write"),
        ("a.test/simple", "did you mean .a.test"),
        ("git@a.test:ada/repo.git", "range. Write"),
        (".a.test", r"did you mean .\*\.a\.test"),
        ("ssh://a.test", "a.test:22"),
        ("@pipy", "there are @pypi"),
        ("a.*.test", "first labels"),
        ("*.2.3", "wildcard"),
        ("a.test:0", "1 to 65535"),
        ("a.test:65536", "1 to 65535"),
        ("1.2.3.256", "valid address"),
        ("[fe80::1%eth0]", "interface"),
        *((bad, "not a host name") for bad in ("", "a..test", "a b", "a" * 64, "a." * 130 + "a")),
    ],
)
def test_a_bad_rule_shows_the_right_form(entry, advice):
    with pytest.raises(HostError, match=advice):
        parse_rules([entry])


@pytest.mark.parametrize(
    "entry",
    [
        "https://ada:MARK@a.test/x",
        "ada:MARK@a.test",
        "https://ada:MARK/MARK@a.test",
        "https://MARK@a.test/@b",
    ],
)
def test_an_error_shows_no_password(entry):
    with pytest.raises(HostError) as caught:
        parse_rules([entry])
    assert "MARK" not in str(caught.value)


def test_a_policy_keeps_no_password():
    assert Policy(hosts="https://ada:MARK@a.test").hosts == ("https://a.test",)


@given(NAMES, NAMES)
def test_a_wildcard_covers_whole_labels_below_it(label, name):
    assert allows(f"*.{name.upper()}.", f"{label}.{name}:80")
    assert not allows(f"*.{name}", f"{label}{name}:80")
    assert not allows(f"*.{name}", f"{name}:80")


@given(st.ip_addresses(v=4))
def test_every_spelling_of_an_address_is_that_address(address):
    octal = ".".join(f"0{byte:o}" for byte in address.packed)
    for text in (f"{address}.", str(int(address)), hex(int(address)).upper(), octal, f"::FFFF:{address}"):
        assert address_of(canonical_host(text)) == address


@given(NOISE)
def test_any_text_is_an_error_or_has_one_safe_spelling(text):
    with suppress(HostError):
        assert all(0 < port < 65536 for rule in parse_rules([text]) for port in rule.ports)
    try:
        endpoint = parse_endpoint(text, 80)
    except HostError:
        return
    assert set(endpoint.host) <= set("abcdefghijklmnopqrstuvwxyz0123456789-_.:")
    assert parse_endpoint(str(endpoint)) == endpoint
    assert allows(str(endpoint), str(endpoint))


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("Git+HTTP://ada@A.test/x", "a.test:80"),
        ("//a.test:8443/", "a.test:8443"),
        ("9git+http://a.test/", "None"),
        ("my_git+http://a.test/", "None"),
        ("http\u017f://a.test/", "None"),
    ],
)
def test_where_a_url_leads(url, expected):
    assert str(endpoint_of(url)) == expected
