"""Numbers as text, against Python's own formatting."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from leakhunt.report.exports.decimals import lines_of

NEAR_POWERS_OF_TEN = [10**power + step for power in range(18) for step in (-1, 0, 1)]
NUMBERS = st.integers(0, 2**63 - 1) | st.sampled_from(NEAR_POWERS_OF_TEN)


@given(st.lists(st.tuples(NUMBERS, NUMBERS, st.integers(0, 9)), min_size=1))
def test_each_row_is_a_line(rows):
    assert lines_of(list(np.array(rows).T)) == b"".join(b",%d,%d,%d\n" % row for row in rows)
