"""What stands in the way of a verdict, and growth that no Python holder has."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from heaps import SECONDS_A_ROUND, Block, Program, blobs, investigate

from leakhunt.diagnose.finding import Advice, CrossCheck, Evidence, Figures
from leakhunt.diagnose.verdict import ENDED_KEPT
from leakhunt.diagnose.workers import merged
from leakhunt.heap.graph.cuts import Freed
from leakhunt.heap.snapshot import Use

MEGABYTE = 1_000_000


def worker(pid, rounds=8, leaks=0):
    """It is busy: each round replaces what the last one made."""
    program = Program(pid=pid, items=[])
    for _ in program.rounds(rounds):
        program.main.in_flight = blobs(3)
        program.main.items += blobs(leaks)
    return program


def swelling(use, malloc="glibc"):
    program = Program()
    program.process = replace(program.process, malloc=malloc)
    for _ in program.rounds(8):
        program.footprint[use] += 5 * MEGABYTE
    return program.diagnose()


def checked_by_a_clone_that_frees(count):
    """Of the 400 objects that leak. With None, the experiment fails."""
    program = worker(100, leaks=50)
    rows = [program.row(item) for item in program.main.items[:count]]
    freed = None if count is None else Freed(np.isin(np.arange(len(program.snapshots[-1])), rows), arenas=0)
    clone = SimpleNamespace(free_by_cutting=lambda cuts: freed, allocation_stacks=lambda objects: [])
    (finding,) = program.diagnose(clone).findings
    (evidence,) = (each for each in finding.evidence if each.topic == "checked")
    return finding.cross_check.agrees, evidence


def test_a_clone_that_frees_far_less_than_the_model_makes_a_finding_doubtful():
    agrees, evidence = checked_by_a_clone_that_frees(100)
    assert agrees is False
    assert evidence.text == "DOUBTFUL. Emptying it frees 803.2 kB in the model, but 200.0 kB with the real collector."


def test_a_difference_of_a_few_objects_is_no_doubt():
    agrees, evidence = checked_by_a_clone_that_frees(398)
    assert (agrees, evidence.basis) == (True, "measured")


def test_a_failed_experiment_is_neither_doubt_nor_agreement():
    agrees, evidence = checked_by_a_clone_that_frees(None)
    assert (agrees, evidence.basis) == (None, "modelled")


def test_growth_in_a_heap_that_cannot_be_walked_is_inconclusive_and_says_why():
    diagnosis = swelling(Use.OTHER, malloc="jemalloc")
    assert (diagnosis.verdict, diagnosis.findings) == ("inconclusive", [])
    assert "no holder explains that. jemalloc's heap cannot be walked." in diagnosis.notes[0]


def test_growth_that_no_kind_of_finding_explains_is_not_clean():
    diagnosis = swelling(Use.STACKS)
    assert diagnosis.verdict == "inconclusive"
    assert "Process 100 grows by 60.0 MB/min, and no holder explains that." in diagnosis.notes[0]


def test_mapped_files_that_become_resident_are_not_unexplained_growth():
    diagnosis = swelling(Use.FILES)
    assert diagnosis.findings == []
    assert not any("no holder explains" in note for note in diagnosis.notes)


@pytest.mark.parametrize(("use", "cause"), [(Use.NATIVE, "in no one place"), (Use.OTHER, "mapped with mmap()")])
def test_native_growth_with_no_holder_is_a_leak_with_no_path(use, cause):
    (finding,) = swelling(use).findings
    assert (finding.kind, finding.is_leak, finding.path) == ("native", True, None)
    assert cause in finding.advice.cause
    assert finding.bytes_per_second == pytest.approx(5 * MEGABYTE / SECONDS_A_ROUND)


def test_lost_blocks_of_all_sizes_are_one_leak_and_are_not_counted_again_as_unattributed():
    program = Program()
    for _ in program.rounds(8):
        program.unowned += [Block(size) for size in (50_000, 100_000) * 10]
    (finding,) = program.diagnose().findings
    assert "nothing in the process points to them" in finding.advice.cause
    assert finding.bytes == 8 * 1_500_000


@pytest.mark.parametrize(("collector_is_on", "verdict"), [(False, "leak"), (True, "waste")])
def test_dead_cycles_are_a_leak_only_while_the_collector_is_off(collector_is_on, verdict):
    program = Program()
    program.collector_is_on = collector_is_on
    for _ in program.rounds(8):
        for body in blobs(20, 20_000):
            node = SimpleNamespace(body=body)
            node.itself = node
            program.unowned.append(node)
    diagnosis = program.diagnose()
    assert (diagnosis.verdict, [finding.kind for finding in diagnosis.findings]) == (verdict, ["cycle"])


def test_two_snapshots_give_only_suspects():
    diagnosis = worker(100, rounds=2, leaks=50).diagnose()
    assert (diagnosis.verdict, [finding.is_suspect for finding in diagnosis.findings]) == ("inconclusive", [True])


def test_one_helper_that_ends_early_is_only_noted():
    diagnosis = investigate(worker(100), worker(101, rounds=1)).conclude(still_running=[100])
    assert diagnosis.verdict == "clean"
    assert "ended before their third snapshot: 101." in diagnosis.notes[0]


def test_several_workers_that_end_early_leave_the_hunt_inconclusive():
    investigation = investigate(worker(100), worker(101, rounds=2))
    investigation.missed.add(102)
    diagnosis = investigation.conclude(still_running=[100])
    assert diagnosis.verdict == "inconclusive"
    assert "ended before their third snapshot: 101, 102." in diagnosis.notes[0]


def test_a_new_worker_that_is_still_running_is_not_said_to_have_ended():
    diagnosis = investigate(worker(100), worker(101, rounds=1)).conclude(still_running=[100, 101])
    assert (diagnosis.verdict, diagnosis.notes) == (
        "inconclusive",
        ["Process 101 has 1 snapshot, and a verdict needs 3."],
    )


def test_workers_that_end_early_do_not_cast_doubt_on_a_proved_leak():
    programs = worker(100, leaks=50), worker(101, rounds=1), worker(102, rounds=1)
    diagnosis = investigate(*programs).conclude(still_running=[100])
    assert (diagnosis.verdict, [finding.is_suspect for finding in diagnosis.findings]) == ("leak", [False])


def test_of_many_ended_workers_those_that_were_watched_longest_are_kept():
    brief = [worker(pid, rounds=1) for pid in range(200, 200 + 2 * ENDED_KEPT)]
    investigation = investigate(worker(100, rounds=1), worker(101), *brief)
    investigation.forget_ended(running=[100])
    pids = {history.pid for history in investigation.histories.values()}
    assert len(pids) == 1 + ENDED_KEPT
    assert {100, 101} <= pids


def test_the_same_leak_in_two_workers_is_one_finding_with_their_sum():
    (finding,) = investigate(worker(100, leaks=50), worker(101, leaks=25), worker(102)).conclude().findings
    assert (finding.pid, finding.other_pids) == (100, [101])
    assert finding.types[0] == ("bytes", 600, 600 * 2000)
    assert finding.cross_check.model.objects == 600
    assert [each.text for each in finding.evidence if each.topic in ("processes", "history", "checked")] == [
        "803.3 kB in 100, 401.7 kB in 101",
        "In process 100: It gained 350 items in 35 s."
        " At this rate it has been filling since the process began, 40 s ago.",
        "In process 100: Emptying it frees 803.2 kB: this is the model's figure alone.",
        "In the 2 processes together, the model frees 1.2 MB.",
    ]


def checked_in(pid, model, real, cause="It grows."):
    (finding,) = worker(pid, leaks=50).diagnose().findings
    check = CrossCheck(Figures(1, model, 0), real and Figures(1, real, 0), real and real == model) if model else None
    evidence = [Evidence("measured", "checked", f"It frees {real}."), Evidence("measured", "also in", "log[*]")]
    return replace(finding, cross_check=check, evidence=evidence, advice=Advice(cause, "Stop it."))


@pytest.mark.parametrize(
    ("second", "agrees", "texts"),
    [
        ((300, 300), True, ["In the 2 processes together, the real collector frees 500 B."]),
        ((300, None), None, ["In the 2 processes together, the model frees 500 B."]),
        ((None, None), True, ["In 1 of the 2 processes, the real collector frees 200 B."]),
        (
            (300, 7),
            False,
            ["In process 101: It frees 7.", "In the 2 processes together, the real collector frees 207 B."],
        ),
    ],
)
def test_a_merged_check_says_which_processes_it_covers_and_hides_no_doubt(second, agrees, texts):
    (finding,) = merged([checked_in(100, 200, 200), checked_in(101, *second)])
    assert finding.cross_check.agrees is agrees
    own = ["In process 100: It frees 200.", "log[*] in process 100"]
    assert [each.text for each in finding.evidence[1:]] == own + texts


@pytest.mark.parametrize(("cause", "start"), [("It will hold 80.0 MB.", "In process 100: "), ("It grows.", "")])
def test_a_merged_cause_names_its_process_if_it_has_a_size(cause, start):
    (finding,) = merged([checked_in(pid, 200, 200, cause) for pid in (100, 101)])
    assert finding.advice.cause == start + cause
