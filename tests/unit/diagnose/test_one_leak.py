"""One leak is one finding, with the owner that says most, and two leaks are still two."""

import itertools
import weakref
from types import SimpleNamespace

import pytest
from heaps import Block, Program, blobs

from leakhunt.diagnose.finding import fingerprint_of

LIBRARY = """
    class Session:
        def __init__(self):
            self._handlers, self._paths, self.loader = [], [], Loader()

    class Loader:
        def __init__(self):
            self._folders = []

    class Handle:
        pass
"""


def with_library():
    program = Program()
    return program, program.load("cloud", LIBRARY)


def findings_of(program, *additions):
    """Each addition is a list, how many items it gets in each call, and their size."""

    def work():
        for container, count, size in additions:
            container.extend(blobs(count, size))

    return program.run(work, calls=20).diagnose().findings


def test_the_tables_of_one_library_object_that_gain_in_step_are_one_leak():
    program, cloud = with_library()
    session = program.main.session = cloud.Session()
    (finding,) = findings_of(program, (session._handlers, 2, 1500), (session._paths, 1, 2000))
    assert (finding.identity, finding.types[0]) == ("__main__.session._handlers", ("bytes", 480, 160 * 5000))
    assert finding.bytes_per_second == pytest.approx(20 * 5024 / 5)
    assert finding.former_fingerprints == [fingerprint_of("retained", "__main__.session._paths")]
    assert "__main__.session._paths[*], 321.3 kB" in [each.text for each in finding.evidence]


@pytest.mark.parametrize(("size", "count"), [(1000, 1), (9000, 2)])
def test_another_table_of_the_same_library_is_a_part_only_if_it_is_minor(size, count):
    program, cloud = with_library()
    session = program.main.session = cloud.Session()
    assert len(findings_of(program, (session._handlers, 1, 10_000), (session.loader._folders, 1, size))) == count


def test_tables_that_do_not_gain_in_step_are_two_leaks():
    program, cloud = with_library()
    session = program.main.session = cloud.Session()
    assert len(findings_of(program, (session._handlers, 5, 10_000), (session._paths, 2, 1000))) == 2


def test_the_users_own_small_leak_is_not_hidden_in_a_librarys():
    program, cloud = with_library()
    program.main.session, program.main.orders = cloud.Session(), []
    assert len(findings_of(program, (program.main.session._handlers, 1, 10_000), (program.main.orders, 1, 1000))) == 2


def test_lost_weak_references_go_with_the_objects_that_they_watch():
    program, cloud = with_library()
    program.main.handles = []

    def work():
        program.main.handles.append(handle := cloud.Handle())
        handle.body = bytes(20_000)
        program.lost += [weakref.ref(handle, print) for _ in range(4)]

    (finding,) = program.run(work).diagnose().findings
    assert (finding.kind, len(finding.former_fingerprints)) == ("retained", 1)


def test_lost_blocks_that_a_stale_pointer_leads_to_are_the_same_leak():
    program = Program()
    program.variables["libz.so: stale"] = chain = Block(64)

    def work():
        program.unowned += [Block(4000) for _ in range(9)]
        chain.pointees.append(Block(4000))

    (finding,) = program.run(work, calls=20).diagnose().findings
    assert (finding.path, finding.bytes) == (None, 1600 * 4000)


def test_a_cycle_is_one_finding_whatever_the_size_of_its_native_block():
    program, cloud = with_library()
    sizes = itertools.cycle([200, 216, 232])

    def work():
        handle = cloud.Handle()
        handle.owner = SimpleNamespace(handle=handle, body=bytes(20_000))
        handle.state = Block(next(sizes), handle)
        program.unowned.append(handle)

    program.collector_is_on = False
    (finding,) = program.run(work, calls=30).diagnose().findings
    assert "native" not in finding.path
    assert finding.types[0] == ("bytes", 240, 240 * 20_000)


def test_made_up_variables_are_shown_through_the_table_that_has_the_same_objects():
    program, cloud = with_library()
    cloud.results, serial = {}, itertools.count()

    def work():
        number = next(serial)
        cloud.results[number] = vars(program.main)[f"result {number}"] = bytes(2000)

    (finding,) = program.run(work, calls=20).diagnose().findings
    assert (finding.path, finding.former_path, finding.identity) == ("cloud.results[*]", "__main__.*", "__main__")


def chain_under(program, handle, variable):
    """Each call gives a chain a new head, which the handle reaches in three hops and the variable in one."""
    inner = Block(32, Block(32))
    handle.state = Block(32, inner)

    def work():
        inner.pointees[0] = program.variables[variable] = Block(32, inner.pointees[0], Block(20_000))

    return program.run(work, calls=20).diagnose().findings


def test_the_users_object_outranks_a_librarys_variable_and_a_baseline_knows_both():
    program, cloud = with_library()
    program.main.total = cloud.Handle()
    (finding,) = chain_under(program, program.main.total, "libcloud.so: g_latest")
    assert finding.path == "__main__.total -> Handle -> native memory"
    assert finding.advice.cause == "C code keeps adding to memory that the cloud.Handle `total` points to."
    assert finding.former_fingerprints == [fingerprint_of("native", "libcloud.so: g_latest")]


def test_a_stale_pointer_in_a_librarys_buffer_takes_no_part_of_the_users_chain():
    program, cloud = with_library()
    program.main.total = cloud.Handle()
    head = program.main.total.state = Block(32)
    buffer, links = Block(100_000), []
    program.variables["libcloud.so: g_scratch"] = buffer

    def work():
        links.append(Block(32, *links[-1:], Block(20_000)))
        head.pointees, buffer.pointees = links[-1:], links[-15:-14]

    (finding,) = program.run(work, calls=20).diagnose().findings
    assert finding.path == "__main__.total -> Handle -> native memory"


def test_lost_large_blocks_that_point_to_others_are_one_leak():
    program = Program()
    (finding,) = program.run(lambda: program.unowned.append(Block(20_000, Block(64))), calls=20).diagnose().findings
    assert (finding.path, finding.objects) == (None, 2 * len(program.unowned))


def test_a_librarys_global_state_is_its_variables_though_each_handle_points_to_it():
    program, cloud = with_library()
    context = program.variables["libcloud.so: g_context"] = Block(64)
    program.main.handles = [cloud.Handle() for _ in range(10)]
    for handle in program.main.handles:
        handle.state = Block(32, context)
    (finding,) = program.run(lambda: context.pointees.append(Block(20_000)), calls=20).diagnose().findings
    assert finding.path == "libcloud.so: g_context -> native memory"
    assert "libcloud.so" in finding.advice.fix and "cache" not in finding.advice.fix


@pytest.mark.parametrize(("is_private", "kind"), [(True, "uncollectable"), (False, "retained")])
def test_a_callback_in_a_c_table_is_a_cycle_only_if_its_objects_own_memory_keeps_it(is_private, kind):
    program = Program("def callback_for(handle): return lambda: handle")
    cloud, table = program.load("cloud", LIBRARY), Block(64)
    program.variables["libcloud.so: g_handles"] = table

    def work():
        handle = cloud.Handle()
        table.pointees.append(callback := program.main.callback_for(handle))
        handle.body, handle.state = bytes(20_000), Block(32, callback if is_private else table)

    (finding,) = program.run(work, calls=20).diagnose().findings
    assert finding.kind == kind
    assert ("refers to that Handle" in finding.advice.cause) == is_private


def test_a_cycle_whose_callbacks_and_memory_are_listed_in_two_tables_is_one_finding():
    program = Program("def callback_for(handle): return lambda: handle")
    cloud, slots, states = program.load("cloud", LIBRARY), Block(64), Block(64)
    program.variables.update({"libcloud.so: g_slots": slots, "libbinding.so: g_states": states})

    def work():
        handle = cloud.Handle()
        slots.pointees.append(callback := program.main.callback_for(handle))
        handle.body, handle.state = bytes(5000), Block(32, Block(32, callback), Block(20_000))
        states.pointees.append(handle.state)
        program.lost += [weakref.ref(handle, print) for _ in range(4)]

    findings = program.run(work, calls=20).diagnose().findings
    assert [(each.kind, each.bytes > 160 * 25_000) for each in findings] == [("uncollectable", True)]
