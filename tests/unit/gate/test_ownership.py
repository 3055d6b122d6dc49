"""Which leaks the gate puts down to the checked code and which to its tools, and what it calls them."""

import pytest
from heaps import SECONDS_A_ROUND, Program, blobs

from leakhunt.diagnose.growth.search import find_growth, is_wanted
from leakhunt.diagnose.verdict import Investigation
from leakhunt.gate.measure.ownership import Tools
from leakhunt.gate.measure.series import Judgement
from leakhunt.gate.measure.tools import Runner, Tool

CLASS = "class Thing: pass"


def instance_of(program, module, **attributes):
    thing = program.load(module, CLASS).Thing()
    vars(thing).update(attributes)
    return thing


def runner_with(program, **attributes):
    program.load("_pytest.main", session=instance_of(program, "_pytest.nodes", **attributes))


def leaks_of(program, *lists, make=lambda: blobs(50), runner=lambda: Runner()):
    """Adds the same objects to each list, and returns the leaks that are the code's."""
    for _ in program.rounds(8):
        added = make()
        for each in lists:
            each.extend(added)
    investigation = Investigation(bystanders=(tools := Tools(runner())))
    for snapshot in program.snapshots:
        investigation.add(snapshot)
    judgement = Judgement(investigation.conclude(), tools, seconds_per_run=SECONDS_A_ROUND / 50)
    return list(map(judgement.named, judgement.findings))


def paths_of(*given, **options):
    return [leak.path for leak in leaks_of(*given, **options)]


@pytest.mark.parametrize(("module", "paths"), [("shop", ["shop.kept[*]"]), ("_pytest.cache", []), ("coverage", [])])
def test_a_modules_global_is_the_codes_unless_the_module_is_a_tools(module, paths):
    program = Program()
    assert paths_of(program, program.load(module, kept=[]).kept) == paths


@pytest.mark.parametrize(("module", "paths"), [("web.plugin", []), ("web.pool", ["web.pool.kept[*]"])])
def test_a_library_is_no_tool_merely_for_having_a_plugin(module, paths):
    program, runner = Program(), Runner(tools=(Tool(packages=("web.plugin",)),))
    assert paths_of(program, program.load(module, kept=[]).kept, runner=lambda: runner) == paths


def test_what_a_registered_object_holds_is_not_the_codes():
    program, calls = Program(), []
    plugin = program.load("conftest", plugin=instance_of(program, "recording", calls=calls)).plugin
    assert paths_of(program, calls, runner=lambda: Runner(plugins=frozenset([program.address(plugin)]))) == []


def test_the_codes_objects_in_a_tools_list_are_not_the_codes_leak():
    program, reports = Program(CLASS), []
    runner_with(program, reports=reports)
    assert paths_of(program, reports, make=lambda: [program.main.Thing() for _ in range(200)]) == []


def test_the_nearest_owner_decides_and_not_the_root():
    program, rows = Program(), []
    runner_with(program, plugin=instance_of(program, "shop", rows=rows))
    assert paths_of(program, rows) == ["_pytest.main.session.plugin.rows[*]"]


def test_a_fixtures_value_is_the_codes_though_a_tool_holds_it():
    program, rows = Program(), []
    runner_with(program, cached_result=(rows,))
    assert paths_of(program, rows) == ["_pytest.main.session.cached_result[*][*]"]


def test_a_path_through_the_runner_starts_at_the_object_that_has_a_name():
    program, rows = Program(), []
    runner_with(program, values=[rows])
    (leak,) = leaks_of(program, rows, runner=lambda: Runner({program.address(rows): "fixture rows"}))
    assert (leak.path, leak.holder) == ("fixture rows[*]", "fixture rows")


def test_a_tool_that_has_the_same_objects_does_not_hide_the_codes_leak():
    program, reports, rows = Program(), [], []
    program.load("_pytest.logging", reports=reports)
    program.load("shop", deep=[[rows]])
    assert paths_of(program, reports, rows) == ["shop.deep[*][*][*]"]


def test_tools_that_grow_in_many_places_do_not_crowd_the_codes_leak_out():
    program, rows = Program(), []
    records = {f"record{number}": [] for number in range(15)}
    program.load("_pytest.main", "; ".join(f"{name} = None" for name in records)).__dict__.update(records)
    program.load("shop", rows=rows)

    def make():
        for record in records.values():
            record.extend(blobs(200))
        return blobs(50)

    assert paths_of(program, rows, make=make) == ["shop.rows[*]"]


@pytest.mark.parametrize("way", ["shop", "views"])
def test_a_leak_goes_by_its_holders_owner_and_attribute_whichever_path_leads_there(way):
    program, rows = Program(), []
    program.load(way, current=instance_of(program, "models", rows=rows))
    (leak,) = leaks_of(program, rows)
    assert (leak.holder, leak.former_holder) == ("models.Thing.rows", f"{way}.current.rows")


@pytest.mark.parametrize(("suspect", "is_the_leader"), [("rows", True), ("others", False)])
def test_what_is_not_a_suspect_may_lead_a_leak_but_is_not_merged_into_one(suspect, is_the_leader):
    program, rows, others = Program(), [], []
    shop = program.load("shop", rows=rows, others=others)
    for _ in program.rounds(8):
        added = blobs(50)
        rows.extend(added)
        others.extend(added)
    investigation = Investigation()
    for snapshot in program.snapshots[:-1]:
        investigation.add(snapshot)
    (history,) = investigation.histories.values()
    history.wanted_holders = frozenset([program.address(getattr(shop, suspect))])
    investigation.add(program.snapshots[-1])
    (growth,) = find_growth(history)
    assert (is_wanted(history, growth), bool(growth.shared_with)) == (is_the_leader, not is_the_leader)
