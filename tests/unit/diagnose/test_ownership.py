"""Which leaks the gate puts down to the checked code, and which to its tools."""

from dataclasses import replace

import pytest
from heaps import SECONDS_A_ROUND, Program, blobs

from leakhunt.gate.measure.ownership import Ownership

CLASS = "class Thing: pass"


def instance_of(program, module, **attributes):
    thing = program.load(module, CLASS).Thing()
    vars(thing).update(attributes)
    return thing


def runner_with(program, **attributes):
    program.load("_pytest.main", session=instance_of(program, "_pytest.nodes", **attributes))


def leak_into(program, *lists, make=lambda: blobs(50)):
    """Adds the same objects to each list. Returns the one finding, and the heap that it is about."""
    for _ in program.rounds(8):
        added = make()
        for each in lists:
            each.extend(added)
    diagnosis = program.diagnose()
    (finding,) = diagnosis.findings
    return finding, diagnosis.histories[0].heap


def claimed(finding, heap, names=None):
    return [
        each.path for each in Ownership(heap, names or {}, seconds_per_run=SECONDS_A_ROUND / 50).of_the_code([finding])
    ]


@pytest.mark.parametrize(("module", "paths"), [("shop", ["shop.kept[*]"]), ("_pytest.cache", []), ("coverage", [])])
def test_a_modules_global_is_the_codes_unless_the_module_is_a_tools(module, paths):
    program = Program()
    assert claimed(*leak_into(program, program.load(module, kept=[]).kept)) == paths


def test_the_codes_objects_in_a_tools_list_are_not_the_codes_leak():
    program, reports = Program(CLASS), []
    runner_with(program, reports=reports)
    assert claimed(*leak_into(program, reports, make=lambda: [program.main.Thing() for _ in range(200)])) == []


def test_the_nearest_owner_decides_and_not_the_root():
    program, rows = Program(), []
    runner_with(program, plugin=instance_of(program, "shop", rows=rows))
    assert claimed(*leak_into(program, rows)) == ["_pytest.main.session.plugin.rows[*]"]


def test_a_fixtures_value_is_the_codes_though_a_tool_holds_it():
    program, rows = Program(), []
    runner_with(program, cached_result=(rows,))
    assert claimed(*leak_into(program, rows)) == ["_pytest.main.session.cached_result[*][*]"]


def test_a_path_through_the_runner_starts_at_the_object_that_has_a_name():
    program, rows = Program(), []
    runner_with(program, values=[rows])
    assert claimed(*leak_into(program, rows), names={program.address(rows): "fixture rows"}) == ["fixture rows[*]"]


def test_a_tool_that_has_the_same_objects_does_not_hide_the_codes_leak():
    program, reports, rows = Program(), [], []
    program.load("_pytest.logging", reports=reports)
    program.load("shop", deep=[[rows]])
    assert claimed(*leak_into(program, reports, rows)) == ["shop.deep[*][*][*]"]


def test_waste_is_not_claimed():
    program = Program(items=[])
    finding, heap = leak_into(program, program.main.items)
    assert claimed(replace(finding, is_leak=False), heap) == []
