"""A timed hunt of a made-up program: the snapshots and the samples that a real one would take, in no time at all."""

import collections
from dataclasses import replace

import numpy as np
from heaps import SECONDS_A_ROUND

from leakhunt.heap.snapshot import COLUMNS

SLOT = 0.5
SNAPSHOTS_AT = (0, 3, 6, 9, 12, 17, 27, 38.5, 45.5, 58, 72.5, 90)


def hunted(program, step, until=90, planned=90, age=1, cpu=0.01):
    """Calls `step(seconds)` for each slot, and samples the containers among the script's globals."""
    samples, lengths, before = [], [], {}
    for seconds in np.arange(0, until + SLOT, SLOT):
        step(seconds)
        now = round((age + seconds) * 1e6)
        samples.append((now, 0, cpu * SLOT * 1e6))  # RSS is left flat
        for name, each in vars(program.main).items():
            if isinstance(each, (list, dict, collections.deque)) and not name.startswith("__"):
                since, length, has_moved = before.setdefault(name, (now, len(each), False))
                if change := len(each) - length:
                    lengths += [] if has_moved else [(since, program.address(each), length, 0, 0)]
                    lengths.append((now, program.address(each), len(each), max(change, 0), max(-change, 0)))
                    before[name] = since, len(each), True
        if seconds in SNAPSHOTS_AT:
            uptime = float(age + seconds - SECONDS_A_ROUND)
            program.process = replace(program.process, uptime=uptime, planned_seconds=float(planned))
            snapshot = program.snapshot()
            snapshot.samples = np.array(samples, COLUMNS["samples"])
            snapshot.lengths, samples, lengths = np.array(lengths, COLUMNS["lengths"]), [], []
    return program
