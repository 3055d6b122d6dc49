"""A leak that many workers share out is small in each of them."""

from dataclasses import replace

import numpy as np
import pytest
from heaps import SECONDS_A_ROUND, Program, blobs

from leakhunt.diagnose.verdict import AS_BUSY, Investigation
from leakhunt.heap.snapshot import COLUMNS

ROUNDS = 25  # two minutes
BUSY = 0.2  # of a core


def hunt(investigation, workers, bytes_a_second=0, others=(), their_work=0.0):
    for _ in range(ROUNDS):
        for worker in workers:
            worker.main.items += blobs(1, int(bytes_a_second * SECONDS_A_ROUND))
        for program in (*workers, *others):
            snapshot, work = program.snapshot(), BUSY if program in workers else their_work
            sample = snapshot.process.uptime * 1e6, 0, work * SECONDS_A_ROUND * 1e6
            snapshot.samples = np.array([sample], COLUMNS["samples"])
            investigation.add(snapshot)
    return investigation.conclude()


def programs(count, first_pid=100):
    return [Program(pid=first_pid + number, items=[]) for number in range(count)]


@pytest.mark.parametrize(
    ("count", "bytes_a_second", "verdict"),
    [(4, 470, "clean"), (4, 530, "leak"), (8, 220, "clean"), (8, 280, "leak"), (20, 110, "clean"), (20, 150, "leak")],
)
def test_the_allowance_for_warming_up_is_shared_by_over_four_workers(count, bytes_a_second, verdict):
    assert hunt(Investigation(), programs(count), bytes_a_second).verdict == verdict


@pytest.mark.parametrize(
    ("their_work", "verdict"),
    [(0, "clean"), (0.9 * BUSY / AS_BUSY, "clean"), (1.1 * BUSY / AS_BUSY, "leak"), (1.1 * BUSY * AS_BUSY, "clean")],
)
def test_only_processes_that_are_about_as_busy_have_a_share(their_work, verdict):
    assert hunt(Investigation(), programs(2), 300, programs(7, first_pid=200), their_work).verdict == verdict


def test_a_busy_master_has_no_share():
    master, *workers = family = programs(5)
    for each in family:
        each.process = replace(each.process, hunted_with=master.process.pid)
    assert hunt(Investigation(), workers, 470, [master], BUSY).verdict == "clean"


def test_workers_that_have_been_replaced_have_no_share():
    investigation, (worker,) = Investigation(), programs(1, first_pid=200)
    hunt(investigation, programs(8))
    worker.process = replace(worker.process, uptime=2 * ROUNDS * SECONDS_A_ROUND)
    assert hunt(investigation, [worker], 280).findings == []
