"""The size of a native leak, from the counters and the scan."""

from dataclasses import replace

import pytest
from test_check_policy import result

from leakhunt.diagnose.kinds import native
from leakhunt.gate.measure.series import _with_one_loss


@pytest.mark.parametrize(("counted", "filling", "size"), [(800, 0, 800), (11_000, 10_600, 1000)])
def test_the_counters_decide_unless_a_larger_cache_is_filling(counted, filling, size):
    scanned = replace(result("test_a", lost=1000).leaks[0].finding, kind="native", identity=native.LOST)
    assert [each.bytes_per_second for each in _with_one_loss([scanned], counted, filling)] == [size]
