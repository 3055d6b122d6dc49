"""tracemalloc's tables grow with whatever it traces, and point to all of it. They are no leak, and own nothing."""

import sys

import pytest
from harness import TARGETS

from leakhunt.heap import roots

TRACED = TARGETS / "traced.py"
FLOATS = 4 * 5000


def test_a_lost_reference_is_still_one_and_has_its_own_size(start, any_python):
    target = start(any_python, TRACED, "lost")
    diagnosis = target.diagnose()
    assert [(each.kind, each.path) for each in diagnosis.findings] == [("refcount", None)]
    (floats,) = diagnosis.findings[0].types
    assert (floats.name, floats.objects) == ("float", pytest.approx(FLOATS, rel=0.02))
    # tracemalloc's own figure leaves out a part of each entry, and malloc's rounding.
    assert 1 <= diagnosis.censuses[-1].tracing_bytes / target.ask("tables") <= 2.5


def test_a_retained_leak_has_none_of_the_tables_in_it(start):
    (finding,) = start(sys.executable, TRACED, "retained").diagnose().findings
    assert (finding.path, [total[:2] for total in finding.types]) == (
        "__main__.kept[*]",
        [("float", FLOATS), ("list", 1)],
    )


def test_a_bounded_container_that_is_filling_is_still_clean(start):
    diagnosis = start(sys.executable, TRACED, "bounded").diagnose()
    assert (diagnosis.verdict, diagnosis.findings) == ("clean", [])


def test_no_other_table_of_the_interpreters_is_taken_for_tracemallocs(start, any_python):
    assert (
        start(any_python, TARGETS / "scenarios/healthy.py", "healthy_deque").heap().snapshot.root(roots.TRACEMALLOC)
        is None
    )
