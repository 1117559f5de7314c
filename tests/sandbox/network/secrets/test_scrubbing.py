import gzip

from hypothesis import given
from hypothesis import strategies as st

from pathguard.sandbox.network.scrubbing import GzipScrubber, Scrubber
from pathguard.sandbox.secrets.shapes import swap_for

VALUE, STAND_IN = b"secret-value", b"xxxxxx-yyyyy"
texts = st.lists(st.sampled_from([VALUE, VALUE[:5], VALUE[5:], b" ", b"\n", b"\xff", b"s"])).map(b"".join)
sizes = st.integers(1, 30)


def through(scrubber, data, size):
    pieces = [piece for at in range(0, len(data), size) for piece in scrubber.feed(data[at : at + size])]
    return [*pieces, scrubber.finish()]


@given(texts, sizes)
def test_a_stream_is_scrubbed_as_a_whole_would_be(text, size):
    assert b"".join(through(Scrubber({VALUE: STAND_IN}), text, size)) == text.replace(VALUE, STAND_IN)


@given(texts, sizes)
def test_a_value_that_starts_with_another_is_replaced_whole(text, size):
    replacements = {VALUE[:8]: b"z" * 8, VALUE: STAND_IN}
    assert b"".join(through(Scrubber(replacements), text, size)) == Scrubber(replacements).whole(text)


@given(texts, texts, sizes)
def test_a_gzip_stream_of_several_members_is_scrubbed_as_a_whole(first, second, size):
    pieces = through(
        GzipScrubber(Scrubber({VALUE: STAND_IN})), gzip.compress(first) + gzip.compress(second), size
    )
    assert gzip.decompress(b"".join(pieces)) == (first + second).replace(VALUE, STAND_IN)


@given(texts.filter(lambda text: VALUE not in text), sizes)
def test_what_is_held_back_tells_nothing_of_the_value(text, size):
    assert through(Scrubber({VALUE: STAND_IN}), text, size) == through(
        Scrubber({b"another-word": STAND_IN}), text, size
    )


def test_a_small_gzip_stream_of_much_comes_in_bounded_pieces():
    pieces = through(GzipScrubber(Scrubber({VALUE: STAND_IN})), gzip.compress(bytes(50 << 20)), 1 << 20)
    assert max(map(len, pieces)) < 300_000 and sum(map(len, pieces)) > 50 << 20


@given(
    st.sampled_from([b"", b"ghp_", b"sk-ant-api03-", b"eyJhbGc.eyJzdWI."]),
    st.from_regex(rb"[\x21-\x7e]{8}[a-z]{8,200}", fullmatch=True),
)
def test_a_stand_in_keeps_the_length_and_the_public_start(start, rest):
    value, stand_in, public = swap_for(start + rest, b"key")
    assert len(stand_in) == len(value) and stand_in.startswith(start) and public >= len(start)
    assert value[-8:] not in stand_in and stand_in != swap_for(value, b"another key").stand_in
