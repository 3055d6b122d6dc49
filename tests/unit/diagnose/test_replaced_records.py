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
        self.following, self.payload = following, bytes(4000)
"""


class Cache:
    """Each record has four of so many fields. In a nested one, so does each of those."""

    def __init__(self, seed, field_count, is_nested=False):
        self.program, self.chance = Program(RECORDS), random.Random(seed)
        self.field_count, self.is_nested = field_count, is_nested
        self.records = self.program.main.cache = collections.deque((self.record() for _ in range(30)), 30)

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


def record_of(program, **fields):
    record = program.main.Record()
    vars(record).update(fields)
    return record


def paths_found(program):
    diagnosis = program.diagnose()
    assert diagnosis.verdict == "leak"
    return [finding.path for finding in diagnosis.findings]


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
    assert paths_found(cache.program) == ["__main__.log[*]"]


def test_a_field_that_ever_more_records_gain_is_a_leak():
    cache = Cache(0, 10)
    for number in cache.program.rounds(8):
        for place in range(3 * number, 3 * number + 3):
            cache.records[place].thumbnail = bytes(30_000)
    assert paths_found(cache.program) == ["__main__.cache[*].thumbnail"]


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
def test_a_leak_inside_one_record_is_found_while_others_gain_and_lose_its_field(seed):
    cache = Cache(seed, 10)
    main, lasting = cache.program.main, cache.record()
    lasting.kept = blobs(200)
    for number in cache.program.rounds(8):
        add_to_a_list(lasting, main)
        main.cache = [lasting, *(cache.record() for _ in range(40))]
        main.cache[-1].upload = bytes(cache.chance.randrange(5_000_000))
        for record in main.cache[1 : cache.chance.randrange(10, 40) if number else 20]:
            record.kept = []
    assert "__main__.cache[*].kept[*]" in paths_found(cache.program)


@pytest.mark.parametrize("rounds", [3, 5, 10])
@pytest.mark.parametrize("period", [1, 2, 100])
def test_a_large_field_that_the_last_snapshot_lacks_hides_no_growing_list(rounds, period):
    program = Program(RECORDS, log=[])
    for number in program.rounds(rounds):
        for record in program.main.log:
            vars(record).pop("upload", None)
        program.main.log += [record_of(program, text=bytes(2000)) for _ in range(50)]
        if number % period == 0 and number < rounds - 1:
            program.main.log[-1].upload = bytes(2_000_000)
    assert paths_found(program) == ["__main__.log[*].text"]


@pytest.mark.parametrize("rounds", [3, 5, 10])
def test_data_that_is_dropped_once_hides_no_made_up_attributes(rounds):
    program = Program(RECORDS)
    settings = program.main.settings = record_of(program, setup=bytes(5_000_000))
    for number in program.rounds(rounds):
        setattr(settings, f"copy{number}", bytes(200_000))
        if number == 1:
            del settings.setup
    assert paths_found(program)[0].startswith("__main__.settings")


def test_a_field_that_gets_commoner_hides_no_leak_beneath_it():
    program, chance = Program(RECORDS), random.Random(0)

    def with_a(field):
        section = program.main.Section()
        section.data, section.log = bytes(chance.randrange(20_000, 180_000)), []
        return record_of(program, **{field: section})

    lasting = with_a("extra")
    for number in program.rounds(10):
        lasting.extra.log += blobs(20)
        program.main.cache = [lasting, *(with_a("extra" if each < 30 + 3 * number else "other") for each in range(100))]
    assert paths_found(program) == ["__main__.cache[*].extra.log[*]"]


def test_records_that_pile_up_among_many_in_flight_are_known_by_their_field():
    program, chance, failed = Program(RECORDS), random.Random(0), []
    for _ in program.rounds(10):
        failed += [record_of(program, body=bytes(20_000), error=bytes(20_000)) for _ in range(5)]
        program.main.jobs = failed + [record_of(program, body=bytes(20_000)) for _ in range(chance.randrange(50, 400))]
    assert paths_found(program) == ["__main__.jobs[*].error"]


def test_a_list_that_grows_is_found_among_those_that_a_commoner_field_brings():
    program = Program(RECORDS)
    lasting = record_of(program, kept=[])
    for number in program.rounds(8):
        lasting.kept += blobs(10)
        fields = ["kept"] * (30 + 4 * number) + ["other"] * (30 - 4 * number)
        program.main.cache = [lasting, *(record_of(program, **{field: blobs(10)}) for field in fields)]
        program.main.cache[1].upload = bytes(3_000_000 // (1 + number))
    assert paths_found(program) == ["__main__.cache[*].kept[*]"]
