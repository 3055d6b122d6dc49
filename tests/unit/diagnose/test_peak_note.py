"""Which peaks a verdict mentions."""

from dataclasses import replace

import pytest
from heaps import Program, investigate

from leakhunt.heap.snapshot import Use


@pytest.mark.parametrize("is_after_the_last_snapshot", [False, True])
@pytest.mark.parametrize(
    ("rss", "peak", "is_noted"), [(20, 69, False), (20, 71, True), (400, 599, False), (400, 601, True)]
)
def test_a_peak_must_be_half_again_as_high_and_50_mb_higher(rss, peak, is_noted, is_after_the_last_snapshot):
    program = Program()
    program.footprint[Use.OTHER] = rss * 10**6
    program.process = replace(program.process, peak_rss=0 if is_after_the_last_snapshot else peak * 10**6)
    investigation = investigate(program.run(lambda: None, rounds=3))
    if is_after_the_last_snapshot:
        investigation.peaks[program.process.pid] = peak * 10**6
    assert any(f"peaked at {peak}.0 MB" in note for note in investigation.conclude().notes) == is_noted
