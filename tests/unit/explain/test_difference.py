"""To which holder a change is charged, on built heaps."""

from types import SimpleNamespace

from heaps import Program, blobs
from hypothesis import given
from hypothesis import strategies as st

from leakhunt.explain.difference import difference


def changes(before, after):
    return {each.name: each.bytes for each in difference(before, after, 1000).holders if abs(each.bytes) >= 1000}


def test_growth_and_shrinking_do_not_cancel_out():
    program = Program(up=[], down=blobs(20))
    before = program.heap()
    program.main.up, program.main.down[:] = program.main.up + blobs(20), []
    assert changes(before, program.heap()) == {"__main__.up": 20 * 2008, "__main__.down": -20 * 2008}


def test_the_holder_is_the_container_whose_items_differ_in_number():
    program = Program(tenants={number: SimpleNamespace(carts=[]) for number in range(3)})
    before = program.heap()
    program.main.tenants[1].carts += blobs(10)
    assert changes(before, program.heap()) == {"__main__.tenants[*].carts": 10 * 2008}


def test_an_object_that_grows_in_place_is_its_own_holder():
    program = Program(journal=bytearray(10))
    before = program.heap()
    program.main.journal += bytes(5000)
    assert changes(before, program.heap()) == {"__main__.journal": 5000}


def test_a_holder_that_gets_another_name_has_not_changed():
    program = Program(old=blobs(20))
    before = program.heap()
    program.main.new, program.main.old = program.main.old, []
    assert changes(before, program.heap()) == {}


def test_another_process_with_the_same_addresses_has_other_objects():
    assert changes(Program(old=blobs(20)).heap(), Program(new=blobs(20), pid=200).heap()).keys() == {
        "__main__.old",
        "__main__.new",
    }


def test_a_new_module_is_one_change_unless_one_variable_has_nearly_all_of_it():
    before, program = Program().heap(), Program(pid=200)
    program.load("even", one=blobs(5), two=blobs(5))
    program.load("lopsided", cache=blobs(50), other=blobs(1))
    assert changes(before, program.heap()).keys() == {"even", "lopsided.cache", "lopsided.other"}


nests = st.recursive(
    st.integers(0, 5000).map(bytearray),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "b", 1, 2]), inner, max_size=3),
    max_leaves=8,
)


@given(nests, nests, nests, st.booleans())
def test_every_byte_of_change_is_charged_once(first, second, kept, is_same_process):
    program = Program(a=first, b=kept)
    before = program.heap()
    if not is_same_process:
        program = Program(pid=200)
    program.main.a, program.main.b = kept, second
    after = program.heap()
    found = difference(before, after, 1000)
    assert sum(each.bytes for each in found.holders) == after.snapshot.size.sum() - before.snapshot.size.sum()
    assert sum(each.objects for each in found.holders) == len(after.snapshot) - len(before.snapshot)
