"""What the new entries of a known holder explain of the counters' rise."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def unexplained():
    return json.loads(subprocess.check_output([sys.executable, Path(__file__).with_name("weighing.py")]))


def test_a_known_holder_explains_its_own_growth_and_not_one_object_more(unexplained):
    assert unexplained["simple"] == {name: [0, 1] for name in ("list", "dict", "set", "deque", "lru_cache")}


def test_it_does_not_explain_what_another_holder_has_too(unexplained):
    assert unexplained["shared"] == 1


def test_a_bounded_container_that_will_be_too_large_explains_nothing(unexplained):
    assert unexplained["too large when full"] == 1


def test_entries_of_any_makeup_never_explain_more_than_there_is(unexplained):
    assert min(unexplained["any makeup"]) == 0


def test_large_entries_do_not_hide_a_small_lost_block(unexplained):
    assert unexplained["bytes alone"] == 0
    assert unexplained["bytes beside a block"] >= 200
