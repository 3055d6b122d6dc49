"""Growth that a check leaves out."""

import pytest
from heaps import Program, blobs

from leakhunt.gate.measure.background import IN_USE_BACKGROUND, MANY_ITEMS, Background


def standing(program, bytes_per_run, suspects=()):
    diagnosis = program.diagnose()
    (finding,) = diagnosis.findings
    assert finding.path.startswith("native stacks")
    seconds_per_run = bytes_per_run / finding.bytes_per_second
    background = Background(diagnosis.histories[0].heap, seconds_per_run, frozenset(map(program.address, suspects)))
    return "left out" if background.has(finding) else "must recur" if background.may_be_noise(finding) else "sure"


@pytest.mark.parametrize(("size", "expected"), [(IN_USE_BACKGROUND - 1, "left out"), (IN_USE_BACKGROUND, "must recur")])
def test_what_ever_more_words_on_a_native_stack_point_to(size, expected):
    program = Program()
    for _ in program.rounds(8):
        program.stacks += blobs(20)
        program.lost = list(program.stacks)
    assert standing(program, size) == expected


@pytest.mark.parametrize(("size", "expected"), [(10, "left out"), (IN_USE_BACKGROUND, "must recur")])
def test_a_word_that_points_to_a_larger_object_each_time(size, expected):
    program = Program()
    for number in program.rounds(8):
        program.stacks[:] = program.lost = [bytes(10_000 * (number + 1))]
    assert standing(program, size) == expected


@pytest.mark.parametrize(
    ("count", "is_seen", "expected"),
    [(MANY_ITEMS - 20, True, "sure"), (MANY_ITEMS - 20, False, "left out"), (MANY_ITEMS, False, "sure")],
)
def test_a_list_that_a_c_call_fills_slowly(count, is_seen, expected):
    program, items = Program(), []
    program.stacks.append(items)
    program.lost.append(items)
    for _ in program.rounds(10):
        items += blobs(count // 10)
    assert standing(program, 16, suspects=[items] if is_seen else []) == expected
