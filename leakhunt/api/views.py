"""Questions about this process's heap. The answers are plain data, and keep no object alive."""

import gc
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from leakhunt import units
from leakhunt.capture.attach import take_snapshot
from leakhunt.explain.referrers import Explanation, Group, explain
from leakhunt.explain.selection import select
from leakhunt.gate.measure.isolation import isolated
from leakhunt.gate.measure.weights import type_name
from leakhunt.heap import file
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.dominators import holding_labels
from leakhunt.heap.graph.holders import Holder, TypeTotal, largest_holders, type_totals
from leakhunt.heap.graph.paths import GARBAGE, is_on_stack, unexplained_references
from leakhunt.heap.graph.spelling import spell_edge
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import Array
from leakhunt.report.listings import print_why
from leakhunt.report.terminal import plain

PACKAGE = Path(__file__).parent.parent
PATH_LIMIT = 10
REFERRER_LIMIT = 1000


@dataclass(frozen=True, repr=False)
class Holders:
    """What keeps one object alive. It is false if nothing does."""

    type: str
    paths: list[str]  # the most telling first

    def __bool__(self) -> bool:
        return bool(self.paths)

    def __repr__(self) -> str:
        if not self.paths:
            return f"Nothing holds this {self.type}."
        return "\n  ".join(plain(line).plain for line in (f"This {self.type} is held by", *self.paths))


class Referrers(list[Group]):
    """The paths to some objects, grouped. It prints as `leakhunt why` does."""

    def __init__(self, explanation: Explanation) -> None:
        super().__init__(explanation.groups)
        self._explanation = explanation

    def __repr__(self) -> str:
        with isolated(), redirect_stdout(io.StringIO()) as printed:
            print_why(self._explanation, as_json=False)
        return printed.getvalue().rstrip()


class HeapView:
    """The heap at one instant."""

    def __init__(self, heap: Heap) -> None:
        self._heap = heap

    @isolated()
    def types(self, limit: int = 10) -> list[TypeTotal]:
        """The types that take the most memory."""
        return type_totals(self._heap.snapshot, np.flatnonzero(~self._own))[:limit]

    @isolated()
    def holders(self, limit: int = 10) -> list[Holder]:
        """Where memory gathers, largest first."""
        found = largest_holders(self._heap, len(self._own))
        return [holder for holder in found if not self._own[holder.obj]][:limit]

    @isolated()
    def why(self, what: type | str, limit: int = PATH_LIMIT) -> Referrers:
        """The paths to the instances of a class, or of the type of this name, grouped."""
        name = what if isinstance(what, str) else type_name(what)
        whole = explain(self._heap, name, limit)
        groups = [group for group in whole.groups if not self._own[group.example]]
        left_out = sum(group.objects for group in whole.groups if self._own[group.example])
        return Referrers(replace(whole, groups=groups, objects=whole.objects - left_out))

    @isolated()
    def save(self, path: str | os.PathLike[str]) -> None:
        """For `leakhunt report`, `top`, `why` and the other commands."""
        file.save(self._heap.snapshot, Path(path))

    @cached_property
    def _own(self) -> Array:
        """A mask of leakhunt's own modules, calls and objects, such as earlier snapshots, and of all under them."""
        snapshot, paths = self._heap.snapshot, self._heap.paths
        own = snapshot.of_types(*filter(_is_own_name, snapshot.type_names))
        own[[module for module, name in paths.modules.names.items() if _is_own_name(name)]] = True
        files = snapshot.codes["file_text"]
        own_files = [text for text in set(files.tolist()) if Path(snapshot.text(text) or "").is_relative_to(PACKAGE)]
        edges = snapshot.edges_to(snapshot.codes["object"][np.isin(files, own_files)])
        own[snapshot.holder_of(edges[snapshot.kinds(edges) == Kind.CODE])] = True
        return kernels.inherit(paths.order, paths.parent, own).astype(bool)

    @isolated()
    def __repr__(self) -> str:
        sizes = self._heap.snapshot.size[~self._own]
        return f"<leakhunt snapshot: {len(sizes):,} objects, {units.size(int(sizes.sum()))}>"


def _is_own_name(name: str) -> bool:
    return name.partition(".")[0] == "leakhunt"


def own_heap(*, with_values: bool = False) -> Heap:
    with isolated():
        return Heap(take_snapshot(os.getpid(), with_values=with_values))


def snapshot(*, values: bool = False) -> HeapView:
    """Takes a snapshot of this process. `values` also records dict keys and short values, which may hold secrets."""
    return HeapView(own_heap(with_values=values))


def why(obj: object) -> Holders:
    """Says what keeps an object alive."""
    box = [obj]
    del obj
    return holders_of_boxed(box)


@contextmanager
def collector_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def holders_of_boxed(box: list[object]) -> Holders:
    """Takes the object out of the box, which must be leakhunt's only reference to it.

    During the snapshot a dead cycle keeps the object. So its address stays its own, and no path leads through leakhunt.
    """
    gc.collect()
    with collector_paused():
        keeper = [box.pop()]
        keeper.append(keeper)
        address = id(keeper[0])
        del keeper
        heap = own_heap()
    gc.collect(0)
    with isolated():
        obj = int(select(heap, hex(address)).objects[0])
        return Holders(heap.snapshot.type_name(obj), _paths_to(heap, obj))


def _paths_to(heap: Heap, obj: int) -> list[str]:
    snapshot, paths = heap.snapshot, heap.paths
    edges = snapshot.edges_to(np.array([obj]))
    edges = edges[holding_labels(snapshot)[snapshot.edge_label[edges]]][:REFERRER_LIMIT]
    best = int(paths.parent_edge[obj])
    found = [
        spell_edge(paths, edge)
        for edge in dict.fromkeys([best] * (best < GARBAGE) + edges.tolist())
        if _is_real_holder(heap, obj, edge)
    ]
    if unexplained_references(snapshot)[obj] > 0 and not found and not _is_argument(heap, obj):
        found = ["C code, or a reference count that was lost"]
    return list(dict.fromkeys(found))[:PATH_LIMIT]


def _is_real_holder(heap: Heap, obj: int, edge: int) -> bool:
    """Garbage is none, nor are the object's own parts, nor the call that asks."""
    snapshot, paths = heap.snapshot, heap.paths
    holder = int(snapshot.holder_of(np.array(edge)))
    chain = paths.ancestry(holder).tolist()
    hops = [*paths.parent_edge[chain].tolist(), edge]
    return not (heap.garbage.dead[holder] or obj in chain or any(is_on_stack(heap.snapshot, hop) for hop in hops))


def _is_argument(heap: Heap, obj: int) -> bool:
    return any(is_on_stack(heap.snapshot, edge) for edge in heap.snapshot.edges_to(np.array([obj])).tolist())
