"""What holds for the model of pymalloc under any sequence of calls."""

from itertools import count, pairwise
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leakhunt.errors import LeakhuntError
from leakhunt.model.pymalloc import ArenaState, Geometry, PoolState, Pymalloc, State, arenas_freed, geometry_for

TINY = Geometry(pool_size=256, arena_size=1024, largest_request=96)  # a few calls fill an arena
SEEDS = st.integers(0, 2**32)
STEPS = st.integers(0, 400)


class Program:
    """Makes random calls on a model, whose arenas are alternately aligned and not."""

    def __init__(self, seed, state=None, first_arena=1):
        self.random = Random(seed)
        self.live = {}  # address: size asked for
        self.released = []
        bases = (4096 * number + 128 * (number % 2) for number in count(first_arena))
        self.model = Pymalloc(TINY, bases.__next__, self.released.append, state)

    def run(self, steps):
        for _ in range(steps):
            size = self.random.randint(1, TINY.largest_request)
            action = self.random.choice(["malloc", "malloc", "realloc", "free"]) if self.live else "malloc"
            old = 0 if action == "malloc" else self.random.choice(sorted(self.live))
            if action == "free":
                self.free([old])
            else:
                self.live.pop(old, None)
                new = self.model.realloc(old, size)
                assert new not in self.live
                self.live[new] = size
        return self

    def free(self, addresses):
        for address in addresses:
            del self.live[address]
            self.model.free(address)

    def free_pools(self, bases):
        """Counted from the live blocks, not by the model."""
        in_use = set(map(TINY.pool_of, self.live))
        return [len(set(TINY.pools_in(base)) - in_use) for base in bases]

    def bases(self):
        return [arena.base for arena in self.model.state().arenas]


@given(SEEDS, STEPS)
def test_blocks_are_aligned_disjoint_and_inside_pools(seed, steps):
    program = Program(seed).run(steps)
    pools = {pool for base in program.bases() for pool in TINY.pools_in(base)}
    for address, size in program.live.items():
        assert address % TINY.alignment == 0
        assert TINY.pool_of(address) in pools
        assert TINY.header_size <= address % TINY.pool_size <= TINY.pool_size - size
    assert all(address + size <= after for (address, size), (after, _) in pairwise(sorted(program.live.items())))


@given(SEEDS, STEPS)
def test_statistics_and_arena_order_follow_from_the_live_blocks(seed, steps):
    program = Program(seed).run(steps)
    program.free(sorted(program.live)[::2])
    stats = program.model.stats()
    assert sum(row.blocks_in_use for row in stats.classes.values()) == len(program.live)
    for size_class, row in stats.classes.items():
        assert row.blocks_in_use + row.available_blocks == row.pools * TINY.blocks_per_pool(size_class)
    free_pools = program.free_pools(program.bases())
    assert stats.free_pools == sum(free_pools)
    assert program.free_pools(program.model.state().usable_arenas) == sorted(filter(None, free_pools))


@given(SEEDS, st.integers(1, 400))
def test_freeing_everything_leaves_one_arena(seed, steps):
    program = Program(seed).run(steps)
    program.free(program.random.sample(sorted(program.live), len(program.live)))
    assert (program.model.stats().arenas, program.model.stats().classes) == (1, {})


@given(SEEDS, STEPS)
def test_a_described_state_carries_on_like_the_original(seed, steps):
    original = Program(seed).run(steps)
    original.free(sorted(original.live)[::2])
    mapped = max(original.bases() + original.released, default=0) // 4096
    original.released.clear()
    copy = Program(seed, original.model.state(), first_arena=mapped + 1)
    copy.live = dict(original.live)
    copy.random.setstate(original.random.getstate())
    assert (copy.run(200).live, copy.released) == (original.run(200).live, original.released)


def test_the_free_chain_is_used_before_untouched_blocks():
    pool = PoolState(address=4096, size_class=1, free_chain=[4096 + 48, 4096 + 112], next_offset=144)
    state = State([ArenaState(4096, [pool])], usable_arenas=[4096], partial_pools={1: [4096]})
    model = Program(0, state).model
    assert model.stats().classes == {1: (1, 1, 5)}
    assert [model.malloc(32) - 4096 for _ in range(6)] == [48, 112, 144, 176, 208, 256 + 48]


@settings(max_examples=400)
@given(SEEDS, STEPS)
def test_the_arenas_released_are_within_the_predicted_bounds(seed, steps):
    program = Program(seed).run(steps)
    for _ in range(3):
        bases, already = program.bases(), len(program.released)
        before = program.free_pools(bases)
        share = program.random.random()
        pools = {pool for pool in sorted(set(map(TINY.pool_of, program.live))) if program.random.random() < share}
        doomed = [address for address in program.live if TINY.pool_of(address) in pools]
        program.free(doomed)

        bounds = arenas_freed([len(TINY.pools_in(base)) for base in bases], before, program.free_pools(bases))

        assert bounds.at_least <= len(program.released) - already <= bounds.at_most <= bounds.at_least + 1


@pytest.mark.parametrize(
    ("before", "after", "released"),
    [
        pytest.param([0, 0, 9], [5, 5, 63], (0, 0), id="none empties"),
        pytest.param([0, 0, 9], [64, 64, 9], (1, 1), id="one is spared"),
        pytest.param([0, 0, 64], [64, 64, 64], (2, 2), id="there is a spare already"),
        pytest.param([0, 0, 63], [64, 64, 63], (2, 2), id="an all but empty arena stays last"),
        pytest.param([0, 0, 9], [64, 64, 63], (1, 2), id="the order decides"),
    ],
)
def test_arenas_released(before, after, released):
    assert arenas_freed([64] * 3, before, after) == released


@pytest.mark.parametrize("version", [(2, 7, 18), (3, 8, 18), (3, 16, 0)])
def test_an_unknown_release_is_refused(version):
    with pytest.raises(LeakhuntError, match=r"Use CPython 3\.9 to 3\.15"):
        geometry_for(version)
