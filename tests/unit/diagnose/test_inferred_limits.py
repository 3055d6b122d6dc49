"""Limits that are inferred from code, in built heaps."""

from heaps import Program

from leakhunt.diagnose.limits.record import SHAPES_SEARCHED

SOURCE = """
    class Shelf:
        def __init__(self, depth):
            self.depth, self.things = depth, []

        def put(self):
            self.things.append(bytes(2000))
            if len(self.things) > self.depth:
                del self.things[0]
"""


def shelves(*depths):
    program = Program(SOURCE)
    program.main.shelves = [program.main.Shelf(depth) for depth in depths]
    return program.run(lambda: [shelf.put() for shelf in program.main.shelves])


def test_each_instance_has_its_own_limit():
    diagnosis = shelves(1000, 3000).diagnose()
    assert diagnosis.verdict == "clean"
    assert "will hold about 8.0 MB" in diagnosis.notes[0]


def test_the_advice_on_a_large_limit_says_where_it_is_inferred_from():
    (finding,) = shelves(100_000).diagnose().findings
    assert finding.advice.cause.endswith("when full. Its limit of 100,000 is inferred from /app/main.py:7.")


def test_one_instance_with_no_usable_limit_is_not_covered_by_the_others():
    (finding,) = shelves(1000, float("inf")).diagnose().findings
    assert "bounded" not in finding.advice.cause


def test_ever_more_bounded_containers_are_a_leak():
    program = Program(SOURCE, shelves=[])

    def add_a_shelf():
        program.main.shelves.append(program.main.Shelf(10))
        program.main.shelves[-1].put()

    assert program.run(add_a_shelf).diagnose().verdict == "leak"


def test_a_limit_on_one_named_item_does_not_cover_another():
    program = Program("""
        MOST, lists = 1000, {"errors": [], "events": []}

        def put(errors=None, events=None):
            lists["events"].append(bytes(2000))
            if len(lists["errors"]) > MOST:
                lists["errors"].pop()
    """)
    assert program.run(program.main.put).diagnose().verdict == "leak"


def test_the_limit_of_a_container_that_does_not_grow_is_not_recorded():
    program = shelves(10)
    program.diagnose()
    assert [len(snapshot.limits) for snapshot in program.snapshots] == [0] * 8


def test_a_container_that_fills_in_bursts_has_its_limit_between_them_too():
    program = Program(SOURCE)
    shelf = program.main.shelf = program.main.Shelf(3000)
    for number in program.rounds(9):
        for _ in range(200 * (number % 2)):
            shelf.put()
    assert program.diagnose().verdict == "clean"
    assert all(each.limits["limit"].tolist() == [3000] for each in program.snapshots[1:])


def test_a_container_that_larger_ones_kept_from_being_searched_gets_its_limit_when_they_are_gone():
    program = Program(SOURCE)
    shelves = {f"shelf{number}": program.main.Shelf(3000) for number in range(SHAPES_SEARCHED + 1)}
    vars(program.main).update(shelves)
    *larger, smallest = shelves.values()
    for _ in program.rounds(4):
        for shelf in [*larger, *larger, smallest] * 5:
            shelf.put()
    for shelf in larger:
        shelf.things.clear()
    program.snapshot()
    program.diagnose()
    assert program.snapshots[-1].limits["object"].tolist() == [program.row(smallest.things)]
