"""A full cache whose records differ in shape. As they are replaced, some paths go and others get commoner."""

import collections
import random

import pytest
from heaps import Program, blobs

RECORDS = """
class Record: pass
class Section: pass
class Link:
    def __init__(self, following):
        self.following, self.payload = following, bytes(20_000)
"""


class Cache:
    """Each record has four of so many fields. In a nested one, so does each of those."""

    def __init__(self, seed, field_count, is_nested=False, size=30):
        self.program, self.chance = Program(RECORDS), random.Random(seed)
        self.field_count, self.is_nested = field_count, is_nested
        self.records = self.program.main.cache = collections.deque((self.record() for _ in range(size)), size)

    def record(self):
        return self.fill(self.program.main.Record(), self.section if self.is_nested else lambda: bytes(30_000))

    def section(self):
        return self.fill(self.program.main.Section(), lambda: bytes(10_000))

    def fill(self, obj, make):
        vars(obj).update({f"field{number}": make() for number in self.chance.sample(range(self.field_count), 4)})
        return obj

    def rounds(self, count):
        for number in self.program.rounds(count):
            self.records.extend(self.record() for _ in range(3))
            yield number


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("field_count", [10, 60, 400])
@pytest.mark.parametrize("rounds", [5, 10])
def test_it_is_clean(rounds, field_count, is_nested):
    cache = Cache(rounds, field_count, is_nested)
    list(cache.rounds(rounds))
    diagnosis = cache.program.diagnose()
    assert (diagnosis.verdict, diagnosis.findings) == ("clean", [])


def test_a_small_leak_beside_it_is_the_only_finding():
    cache = Cache(0, 60)
    cache.program.main.log = []
    for _ in cache.rounds(8):
        cache.program.main.log += blobs(5)
    assert [finding.path for finding in cache.program.diagnose().findings] == ["__main__.log[*]"]


def test_a_field_that_ever_more_records_gain_is_a_leak():
    cache = Cache(0, 10)
    for number in cache.program.rounds(8):
        for place in range(3 * number, 3 * number + 3):
            cache.records[place].thumbnail = bytes(30_000)
    assert [finding.path for finding in cache.program.diagnose().findings] == ["__main__.cache[*].thumbnail"]


def add_to_a_list(record, main):
    vars(record).setdefault("kept", []).extend(blobs(10))


def add_to_a_chain(record, main):
    record.kept = main.Link(getattr(record, "kept", None))


@pytest.mark.parametrize("add", [add_to_a_list, add_to_a_chain])
@pytest.mark.parametrize("field_gets_commoner", [False, True])
def test_a_leak_inside_one_record_is_found_though_the_records_shrink_in_all(add, field_gets_commoner):
    cache = Cache(0, 10)
    for place in range(10, 30):
        add(cache.records[place], cache.program.main)
    for number in cache.program.rounds(8):
        for _ in range(2):
            add(cache.records[-1], cache.program.main)
        for shrinking in (cache.records[number], cache.records[number + 10]):
            vars(shrinking).update({name: None for name in vars(shrinking) if name != "kept"})
        if field_gets_commoner:
            add(cache.records[number], cache.program.main)
    (finding,) = cache.program.diagnose().findings
    assert finding.path.startswith("__main__.cache[*].kept")


@pytest.mark.parametrize("seed", range(10))
def test_a_leak_inside_one_record_is_found_while_others_come_and_go(seed):
    cache = Cache(seed, 10, size=100)
    main, lasting = cache.program.main, cache.record()
    lasting.kept = blobs(200)
    for number in cache.program.rounds(8):
        add_to_a_list(lasting, main)
        main.cache = [lasting, *(cache.record() for _ in range(cache.chance.randrange(10, 40) if number else 20))]
        for record in main.cache[1:]:
            record.kept = []
    assert "__main__.cache[*].kept[*]" in [finding.path for finding in cache.program.diagnose().findings]
