"""What the counters' rises say."""

import pytest

from leakhunt.gate.measure.counters import Counters
from leakhunt.gate.measure.readings import show_no_steady_leak


@pytest.mark.parametrize(
    ("blocks", "is_clean"), [([0], True), ([-3], False), ([-3, 1], False), ([-3, 1, -2], True), ([1, 1, 1], False)]
)
def test_one_release_does_not_clear_code_of_a_leak(blocks, is_clean):
    assert show_no_steady_leak([Counters(each, 0, 0, 0) for each in blocks]) == is_clean
