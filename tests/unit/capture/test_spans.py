"""Spans against plain sets of addresses."""

from hypothesis import given
from hypothesis import strategies as st

from leakhunt.capture.linux.spans import in_pieces, joined, size_within, spans_of, total_size, without

pairs = st.lists(st.tuples(st.integers(0, 60), st.integers(1, 15)).map(lambda pair: (pair[0], sum(pair))), max_size=8)


def addresses(spans):
    return {address for start, end in spans for address in range(start, end)}


@given(pairs, pairs)
def test_without_is_the_difference_in_as_few_spans_as_can_be(first, second):
    left = without(spans_of(first), spans_of(second))
    assert addresses(left.tolist()) == addresses(first) - addresses(second)
    edges = left.ravel().tolist()
    assert edges == sorted(set(edges))


@given(pairs, pairs)
def test_size_within_counts_the_addresses_in_common(spans, bounds):
    expected = [len(addresses(spans) & addresses([bound])) for bound in bounds]
    assert size_within(joined(spans_of(spans)), spans_of(bounds)).tolist() == expected


@given(pairs, st.integers(1, 9))
def test_pieces_cover_the_same_and_cross_no_multiple(spans, size):
    pieces = in_pieces(whole := joined(spans_of(spans)), size)
    assert addresses(pieces.tolist()) == addresses(spans) and total_size(pieces) == total_size(whole)
    assert all(start < end and start // size == (end - 1) // size for start, end in pieces.tolist())
