"""How often the trend test is wrong, on simulated hunts of 90 s: python benchmarks/verdicts.py [HUNTS]

Each hunt has 1,000 healthy containers that drift, and is looked at when a real one would be. A leak is one more
container among them. The seeds are fixed.
"""

import sys
from multiprocessing import Pool

import numpy as np

from leakhunt.diagnose.growth.floors import judge_floors
from leakhunt.diagnose.growth.trend import Context
from leakhunt.diagnose.standing import Standing

SECONDS, SLOT, DRIFTING = 90, 0.5, 1000
TIMES = np.arange(1, SECONDS / SLOT + 1) * SLOT
EARLY_LOOKS = (12, 18, 30, 45, 60, 75)


def at_steady_state(random, arrivals, lifetimes):
    """Items come at random, at so many a second, and each stays for a random time with this mean."""
    lengths = np.empty((len(TIMES), len(arrivals)))
    staying = np.exp(-SLOT / lifetimes)
    now = random.poisson(arrivals * lifetimes)
    for row in lengths:
        row[:] = now = random.binomial(now, staying) + random.poisson(arrivals * lifetimes * (1 - staying))
    return lengths


def spread(random, low, high, count=None):
    return np.exp(random.uniform(np.log(low), np.log(high), count))


def bursts(random):
    """Every 20 s, give or take 3, it keeps 50 to 150 items."""
    when = np.cumsum(random.uniform(17, 23, 8)) - random.uniform(0, 20)
    return ((TIMES[:, None] > when) * random.integers(50, 151, 8)).sum(axis=1)


def tenth_of_turnover(random, fewest, most):
    """So many items come each second and stay for 1 to 5 s, but one in ten stays for ever."""
    arrivals, lifetime = spread(random, fewest, most, 1), spread(random, 1, 5, 1)
    lost = np.cumsum(random.poisson(0.1 * arrivals[0] * SLOT, len(TIMES)))
    return at_steady_state(random, 0.9 * arrivals, lifetime)[:, 0] + lost


def warm_up(random):
    """A cache of 100 to 5,000 keys that are asked for at random, with a time constant of 5 to 30 s."""
    first_asked = random.exponential(spread(random, 5, 30), int(spread(random, 100, 5000)))
    return np.searchsorted(np.sort(first_asked), TIMES)


SCENARIOS = {
    "bursts 20 s apart": bursts,
    "a tenth of 50 to 200 a second": lambda random: tenth_of_turnover(random, 50, 200),
    "a tenth of 20 to 50 a second": lambda random: tenth_of_turnover(random, 20, 50),
    "a cache that warms up": warm_up,
}


def hunt(seed):
    """Whether any drifting container is called a leak, and then whether each scenario's is."""
    random = np.random.default_rng(seed)
    drifting = at_steady_state(random, spread(random, 0.2, 100, DRIFTING), spread(random, 0.2, 600, DRIFTING))
    lengths = np.column_stack([drifting, *(scenario(random) for scenario in SCENARIOS.values())])
    context = Context(resolution=1)
    is_leak = judge_floors(TIMES, lengths, context).standing >= Standing.GROWING
    for look in EARLY_LOOKS:
        # A container that items have left is never judged early. It counts as a rival all the same.
        seen = lengths[look >= TIMES]
        only_grew = (np.diff(seen, axis=0) >= 0).all(axis=0)
        standing = judge_floors(TIMES[: len(seen)], seen[:, only_grew], Context(DRIFTING, resolution=1)).standing
        is_leak[only_grew] |= standing == Standing.PLAIN
    return [is_leak[:DRIFTING].any(), *is_leak[DRIFTING:]]


if __name__ == "__main__":
    hunts = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    with Pool() as pool:
        counts = np.sum(pool.map(hunt, range(hunts)), axis=0)
    for name, count in zip([f"any of {DRIFTING:,} that drift", *SCENARIOS], counts, strict=True):
        print(f"{name:30} called a leak in {count:,} of {hunts:,} hunts ({count / hunts:.2%})")
