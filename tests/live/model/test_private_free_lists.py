"""An object that dies onto an extension's own free list is freed for the model and for an experiment alike."""

import numpy as np

from leakhunt.capture.attach import capture
from leakhunt.heap.graph.cuts import Cut, How
from leakhunt.model.freeing import Simulation

COUNT = 200  # fewer than _asyncio keeps of these iterators
PROGRAM = f"""
import asyncio

future = asyncio.new_event_loop().create_future()
iterators = [iter(future) for _ in range({COUNT})]
print(id(iterators), flush=True)
input()
"""


def test_an_experiment_counts_the_dead_that_no_allocator_hears_of(start, any_python):
    target = start(any_python, "-c", PROGRAM)
    with capture(target.pid, for_experiments=True) as taken:
        (holder,) = np.flatnonzero(taken.snapshot.address == target.greeting)
        cuts = [Cut(How.CLEAR, int(holder))]
        model, real = Simulation(taken.snapshot).free_by_cutting(cuts), taken.experiments.free_by_cutting(cuts)
    assert real.objects.sum() == COUNT
    assert np.array_equal(model.objects, real.objects)
