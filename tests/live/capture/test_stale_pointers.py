"""What libc has left lying about owns nothing."""

import sys

import numpy as np
from harness import TARGETS

from leakhunt.heap.graph.spelling import spell_path


def paths_of_the_ring(start, where):
    target = start(sys.executable, TARGETS / "stale_libc_pointer.py")
    count, heap = target.ask(where), target.heap()
    # malloc hands out a free chunk whole if what would be left of it is too small.
    blocks = np.flatnonzero(heap.snapshot.of_types("native block of 3336 B", "native block of 3352 B"))
    assert len(blocks) >= count
    return count, [spell_path(heap.paths, block) for block in blocks.tolist()]


def test_a_stale_word_in_one_of_libcs_blocks_takes_nothing_from_the_true_owner(start):
    count, paths = paths_of_the_ring(start, "in_a_buffer_of_libc")
    assert sum(path.startswith("__main__.owner") for path in paths) == count


def test_mallocs_own_pointers_keep_no_lost_block(start):
    _, paths = paths_of_the_ring(start, "in_the_arena")
    assert not any("libc" in path for path in paths)
