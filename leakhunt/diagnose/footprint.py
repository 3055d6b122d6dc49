"""Where every resident byte is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.snapshot import Snapshot, Use

OBJECTS, GARBAGE, PYMALLOC_FREE, NATIVE, MALLOC_FREE = (
    "Python objects",
    "cyclic garbage",
    "pymalloc free",
    "malloc in use",
    "malloc free",
)
MIMALLOC_FREE = "mimalloc free"
OTHER, STACKS, FILES, SHARED = "other anonymous", "thread stacks", "code and files", "shared memory"
LARGEST_SMALL_BLOCK, ALIGNMENT = 512, 16


class Row(NamedTuple):
    name: str
    bytes: int


@dataclass(frozen=True)
class Footprint:
    """The rows do not overlap. Each is counted by itself, and `unexplained` is what they leave of RSS."""

    rss: int
    rows: list[Row]
    unexplained: int
    not_walked: str | None

    def __getitem__(self, name: str) -> int:
        return dict(self.rows).get(name, 0)


def measure_footprint(heap: Heap) -> Footprint:
    snapshot = heap.snapshot
    if not len(snapshot.footprint):
        return Footprint(snapshot.process.rss, [], snapshot.process.rss, "The snapshot has nothing on the allocators.")
    counted = snapshot.footprint.tolist()
    not_walked, elsewhere = _not_walked(snapshot)
    moved = min(elsewhere, counted[Use.OTHER])
    objects = counted[Use.OBJECTS] + moved
    dead = snapshot.size[heap.garbage.dead & snapshot.is_object]
    garbage = min(int((-(-dead // ALIGNMENT) * ALIGNMENT).sum()), objects)
    rows = [
        Row(OBJECTS, objects - garbage),
        Row(GARBAGE, garbage),
        Row(MIMALLOC_FREE if snapshot.process.is_free_threaded else PYMALLOC_FREE, counted[Use.PYMALLOC_FREE]),
        Row(NATIVE, counted[Use.NATIVE]),
        Row(MALLOC_FREE, counted[Use.MALLOC_FREE]),
        Row(OTHER, counted[Use.OTHER] - moved),
        Row(STACKS, counted[Use.STACKS]),
        Row(FILES, counted[Use.FILES]),
        Row(SHARED, counted[Use.SHARED]),
    ]
    return Footprint(snapshot.process.rss, rows, snapshot.process.rss - sum(row.bytes for row in rows), not_walked)


def _not_walked(snapshot: Snapshot) -> tuple[str | None, int]:
    """What could not be walked, and the size of the objects that must be in there."""
    malloc, has_pymalloc = snapshot.process.malloc, bool(len(snapshot.arenas))
    rest = f'Its objects are counted by their sizes, and the rest of it is in "{OTHER}".'
    if malloc != "glibc":
        in_malloc = snapshot.size > (LARGEST_SMALL_BLOCK if has_pymalloc else 0)
        in_malloc &= not snapshot.process.is_free_threaded
        name = "This malloc" if malloc == "unknown" else f"{malloc}'s heap"
        return f"{name} cannot be walked. {rest}", int(snapshot.size.sum(where=in_malloc & snapshot.is_object))
    # With PYTHONMALLOC=malloc there are no arenas either, but then the objects are found in malloc's chunks.
    if (
        not has_pymalloc
        and snapshot.footprint[Use.OBJECTS] < np.sum(snapshot.size, where=snapshot.size <= LARGEST_SMALL_BLOCK) / 4
    ):
        return f"CPython's own mimalloc cannot be walked. {rest}", snapshot.object_bytes
    return None, 0
