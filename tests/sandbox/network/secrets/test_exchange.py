"""What the proxy makes of one request's headers, and of its reply's."""

import socket
from types import SimpleNamespace

import h11
import pytest

from pathguard.policy.hosts import Endpoint
from pathguard.sandbox.network.exchange import Exchange
from pathguard.sandbox.network.failure import Failure
from pathguard.sandbox.network.forwarding import Forwarding
from pathguard.sandbox.network.peer import Peer
from pathguard.sandbox.network.scrubbing import GzipScrubber, Scrubber
from pathguard.sandbox.secrets.shapes import swap_for
from pathguard.sandbox.secrets.wallet import Secret


def exchange_for(value):
    """And the value's stand-in."""
    swap = swap_for(value, b"key")
    return Exchange(Endpoint("a.test", 443), [Secret("TOKEN", [], swap)], lambda _: None), swap.stand_in


def test_a_value_of_digits_does_not_become_the_bodys_length():
    exchange, stand_in = exchange_for(b"12345678")
    headers = exchange.request_headers([(b"X-Pin", stand_in), (b"content-LENGTH", stand_in)], is_private=True)
    assert [value for _, value in headers[:2]] == [b"12345678", stand_in]


def test_a_header_that_the_value_makes_illegal_is_not_quoted():
    exchange, stand_in = exchange_for(b"real-value ")
    request = h11.Request(method="GET", target="/", headers=[("Host", "a.test"), ("X-Key", stand_in)])
    with socket.socket() as line:
        origin = SimpleNamespace(is_private=True, upstream=None)
        with pytest.raises(Failure) as caught:
            Forwarding(Peer(line, h11.SERVER), origin, exchange, is_reused=False).run(
                request, b"a.test", b"/"
            )
    assert "real-value" not in str(caught.value)


def body_for(*encodings):
    headers = [(b"Content-Encoding", each) for each in encodings]
    return exchange_for(b"real-value")[0].reply(b"OK", headers, has_body=True).body


@pytest.mark.parametrize(
    ("encodings", "kind"),
    [
        ([], Scrubber),
        ([b"Identity"], Scrubber),
        ([b"X-GZIP"], GzipScrubber),
        ([b"gzip, ", b""], GzipScrubber),
    ],
)
def test_an_encoding_that_can_be_checked(encodings, kind):
    assert isinstance(body_for(*encodings), kind)


@pytest.mark.parametrize("encodings", [[b"zstd"], [b"bzip2"], [b"lz4, gzip"], [b"gzip", b"gzip"]])
def test_any_other_encoding_is_refused(encodings):
    with pytest.raises(Failure, match="cannot be checked"):
        body_for(*encodings)
