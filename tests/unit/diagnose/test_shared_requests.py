"""A leak that many workers share out is small in each of them."""

from dataclasses import replace

import pytest
from heaps import SECONDS_A_ROUND, Program, blobs

from leakhunt.diagnose.verdict import Investigation

ROUNDS = 25  # two minutes


def hunt(investigation, workers, bytes_a_second):
    for _ in range(ROUNDS):
        for worker in workers:
            worker.main.items += blobs(1, int(bytes_a_second * SECONDS_A_ROUND))
            investigation.add(worker.snapshot())
    return investigation.conclude()


@pytest.mark.parametrize(
    ("count", "bytes_a_second", "verdict"),
    [(4, 470, "clean"), (4, 530, "leak"), (8, 220, "clean"), (8, 280, "leak"), (20, 110, "clean"), (20, 150, "leak")],
)
def test_the_allowance_for_warming_up_is_shared_by_over_four_workers(count, bytes_a_second, verdict):
    workers = [Program(pid=100 + number, items=[]) for number in range(count)]
    assert hunt(Investigation(), workers, bytes_a_second).verdict == verdict


def test_workers_that_have_been_replaced_have_no_share():
    investigation, worker = Investigation(), Program(pid=200, items=[])
    for number in range(8):
        investigation.add(Program(pid=100 + number).snapshot())
    worker.process = replace(worker.process, uptime=10 * SECONDS_A_ROUND)
    assert hunt(investigation, [worker], 280).findings == []
