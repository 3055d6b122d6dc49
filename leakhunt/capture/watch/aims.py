"""Turns a suspect's objects into what the watcher is to watch."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.cpython.layouts import Layout
from leakhunt.capture.watch.containers import length_offsets
from leakhunt.capture.watch.slots import slot_of
from leakhunt.capture.watch.watcher.protocol import (
    CHUNK_UNIT,
    Aim,
    Allocations,
    Blocks,
    Sign,
    Tenant,
    Word,
    Words,
    chunk_size,
)
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.snapshot import Array, Place, Snapshot
from leakhunt.heap.stacks import Act
from leakhunt.model.pymalloc.pools import Pools

# Containers of one shape are filled by the same code, so the fullest few stand for all.
CONTAINERS_WATCHED = 16
# The sizes that are watched for have this share of a suspect's bytes. Rare ones would bring only other code's blocks.
SHARE_OF_BYTES = 0.9
# A size that this many blocks have is taken to be the one that the code asks for.
COMMON_SIZE = 4
# In bytes. glibc may map a block of this size by itself, rounded up to whole pages.
MAPPED_FROM = 128 * 1024
# Besides the containers that are sampled, these have a length: so many words after their headers.
OTHER_LENGTHS = {"str": 0, "bytes": 0, "tuple": 0, "array.array": 0, "_io.BytesIO": 2, "_io.StringIO": 2}


class Suspect(NamedTuple):
    """Rows of a snapshot. Any part may be empty."""

    containers: Array  # that are added to
    replaced: int | None  # an object in whose place ever larger ones are put
    made: Array  # objects or native blocks, such as are being made all the time
    growth: float  # by what share of itself it grows in a second
    with_counts: bool


def aims_at(interpreter: Interpreter, heap: Heap, suspects: list[Suspect]) -> list[Aim]:
    groups = [words for suspect in suspects if (words := list(_words(interpreter, heap, suspect)))]
    making = [aim for suspect in suspects if len(suspect.made) for aim in _making(heap.snapshot, suspect)]
    return [Words(groups), *making] if groups else making


def _words(interpreter: Interpreter, heap: Heap, suspect: Suspect) -> Iterator[Word]:
    snapshot, layout = heap.snapshot, interpreter.layout
    for obj in suspect.containers[:CONTAINERS_WATCHED].tolist():
        if obj != suspect.replaced and (offset := _length_offset(snapshot, layout, obj)):
            address, is_dict = int(snapshot.address[obj]), "dict" in snapshot.base_names(obj)
            yield Word(Act.ADDED, address + offset, address, _type_address(snapshot, obj), is_dict=is_dict)
    if (obj := suspect.replaced) is None:
        return
    edge = heap.paths.parent_edge[obj]
    with suppress(OSError):  # its owner has died since
        if slot := slot_of(interpreter, snapshot, edge):
            offset = _length_offset(snapshot, layout, obj)
            owner, name = int(snapshot.address[heap.paths.parent[obj]]), snapshot.label(edge).name
            yield Word(Act.REPLACED, slot, owner, _type_address(snapshot, obj), name, offset)


def _length_offset(snapshot: Snapshot, layout: Layout, obj: int) -> int:
    """0 for an object that has no length."""
    if words := [OTHER_LENGTHS[name] for name in snapshot.base_names(obj) if name in OTHER_LENGTHS]:
        return layout["sizeof_object"] + 8 * words[0]
    return int(length_offsets(snapshot, layout)[snapshot.type[obj]])


def _making(snapshot: Snapshot, suspect: Suspect) -> Iterator[Aim]:
    """For each allocator that has a good part of their bytes."""
    made, pools = suspect.made, Pools(snapshot)
    pool_rows = pools.pool_of(snapshot.address[made]).astype(int) - 1
    is_small, sizes = pool_rows >= 0, snapshot.size[made]
    types = np.where(snapshot.place[made] == Place.NATIVE, 0, snapshot.type[made])

    def heaviest(among: Array, kinds: Array) -> Array:
        mask: Array = among & (kinds == np.bincount(kinds[among], sizes[among]).argmax())
        return mask

    least = (1 - SHARE_OF_BYTES) * sizes.sum()
    if sizes[~is_small].sum() > least and snapshot.process.malloc == "glibc":
        large = made[heaviest(~is_small, types)]
        header = int(snapshot.types["header_size"][snapshot.type[large[0]]])
        yield Allocations(_tenant(snapshot, suspect, large[0], header), *_sizes_to_watch(snapshot.size[large]))
    if sizes[is_small].sum() > least and (head := _list_of_first_class(pools)):
        classes = pools.table["size_class"][pool_rows]
        alike = heaviest(is_small, types * pools.geometry.classes + classes)
        one, per_second = int(alike.argmax()), float(alike.sum() * suspect.growth)
        pool, size = int(pools.table["address"][pool_rows[one]]), int(pools.block_size[pool_rows[one]])
        header = (int(snapshot.address[made[one]]) - pool - pools.geometry.header_size) % size
        yield Blocks(_tenant(snapshot, suspect, made[one], header), head + 16 * int(classes[one]), size, per_second)


def _tenant(snapshot: Snapshot, suspect: Suspect, obj: int, header: int) -> Tenant:
    if not snapshot.is_object[obj]:
        return Tenant(0, 0, Sign.FIRST_WORD)
    # Many built-in types have a free list, in one release or another.
    sign = Sign.TYPE if "." in snapshot.type_name(obj) else Sign.COUNT
    return Tenant(_type_address(snapshot, obj), header, Sign.EVERY_COUNT if suspect.with_counts else sign)


def _sizes_to_watch(sizes: Array) -> tuple[frozenset[int], range]:
    values, counts = np.unique(sizes, return_counts=True)
    order = np.argsort(-values * counts)
    shares = np.cumsum((values * counts)[order]) / sizes.sum()
    chosen = order[: np.searchsorted(shares, SHARE_OF_BYTES) + 1]
    # The next block may have any size near one that is rare, or that is in whole pages. A lone buffer will double.
    is_exact = (counts[chosen] >= COMMON_SIZE) & (values[chosen] < MAPPED_FROM)
    rough = values[chosen[~is_exact]].tolist()
    others = range(min(rough) // 2 - 2 * CHUNK_UNIT, max(rough) * 4) if rough else range(0)
    # malloc may give 16 bytes more than it was asked for.
    exact = values[chosen[is_exact]].tolist()
    return frozenset(chunk_size(size - slack) for size in exact for slack in (0, CHUNK_UNIT)), others


def _list_of_first_class(pools: Pools) -> int | None:
    """pymalloc exports no `usedpools`. But each list of pools ends at its head, and those are two words apart."""
    table = pools.table
    has_room = (pools.blocks_in_use > 0) & (pools.blocks_in_use < pools.capacity)
    last = table[has_room & ~np.isin(table["next"], table["address"])]
    return int(last["next"][0] - 16 * last["size_class"][0]) if len(last) else None


def _type_address(snapshot: Snapshot, obj: int) -> int:
    return int(snapshot.address[snapshot.class_of(obj)])
