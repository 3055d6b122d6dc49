"""Finds the limits of the containers that have grown, and notes them in the snapshot, which is saved with them."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice

import numpy as np

from leakhunt.diagnose.blame.loaded_code import SAMPLE_SIZE, LoadedCode
from leakhunt.diagnose.blame.referent import Referent
from leakhunt.diagnose.containers import AttributeLimit, attribute_limits
from leakhunt.diagnose.limits.inference import Bound, Inference
from leakhunt.diagnose.limits.scope import attribute
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import COLUMNS, NO_TEXT, Array, Snapshot

# Each takes a search of the heap and of its bytecode. This is twice as many as a report has findings.
SHAPES_SEARCHED = 20
# Some evict in batches, once they are half over. Beyond that, the limit is evidently not kept.
OVERSHOOT = 1.5
CONTAINERS = {"dict", "list", "set", "collections.deque"}

Earlier = Callable[[Array, str], Array]  # given keys of shapes and the name of a measure, its earlier values


def record_limits(heap: Heap, first: Earlier, previous: Earlier, unlimited: Collection[int]) -> set[int]:
    """Returns the keys of the shapes that were found to have no limit. `unlimited` has those of last time.

    Such a shape is not searched again until its length changes.
    """
    snapshot, keys = heap.snapshot, heap.shapes.keys
    if not len(snapshot.integers):  # it is from a file, and has the limits that were found when it was taken
        return set()
    grown = _grown_shapes(heap, first, previous)
    is_still = heap.shapes.table["references"][grown] == previous(keys[grown], "references")
    without_limit = set(keys[grown[is_still]].tolist()).intersection(unlimited)
    samples = {int(keys[shape]): _fullest(heap, shape) for shape in grown if int(keys[shape]) not in without_limit}
    snapshot.edges_to(np.concatenate([np.empty(0, int), *samples.values()]))  # one pass finds the referrers of all
    loaded = LoadedCode(heap)
    inference, rows = Inference(loaded), []
    for key, containers in samples.items():
        referent = Referent(loaded, containers)
        if found := _rows(snapshot, containers, list(_declared(snapshot, referent)) or inference.bounds(referent)):
            rows += found
        else:
            without_limit.add(key)
    snapshot.limits = np.array(rows, COLUMNS["limits"])
    return without_limit


def _fullest(heap: Heap, shape: int) -> Array:
    containers = heap.shapes.entries(shape)
    return containers[np.argsort(-heap.snapshot.size[containers], kind="stable")[:SAMPLE_SIZE]]


def record_declared_limits(snapshot: Snapshot) -> None:
    """For a snapshot that is saved by itself. Nothing is seen to grow, so this notes the limit of every known class."""
    rows: list[tuple[int, ...]] = []
    known_here = [known for known in attribute_limits() if known.type_name in snapshot.type_names]
    for example in snapshot.one_of_each_type(np.arange(len(snapshot), dtype=np.uint32)).tolist() if known_here else ():
        names = snapshot.base_names(example)
        for known in (each for each in known_here if each.type_name in names):
            for owner in np.flatnonzero(snapshot.type == snapshot.type[example])[:SAMPLE_SIZE].tolist():
                for bound in filter(None, (_bound(snapshot, known, owner, name) for name in (None, *known.containers))):
                    if CONTAINERS & snapshot.base_names(bound.container):
                        rows += _rows(snapshot, np.array([bound.container]), [bound])
    snapshot.limits = np.array(rows, COLUMNS["limits"])


def _grown_shapes(heap: Heap, first: Earlier, previous: Earlier) -> Array:
    """Those of containers that the interpreter does not limit, by the bytes that they gained."""
    snapshot, shapes, table = heap.snapshot, heap.shapes, heap.shapes.table
    is_open = (table["references"] > 0) & ~heap.garbage.shapes
    is_open[shapes.of[snapshot.bounds["object"]]] = False
    chosen = np.flatnonzero(is_open)
    keys, references = shapes.keys[chosen], table["references"][chosen]
    gained = references - np.minimum(first(keys, "references"), previous(keys, "references"))
    chosen, keys, references, gained = (each[gained > 0] for each in (chosen, keys, references, gained))
    at_first = first(keys, "entries")
    # Where containers multiply, a limit on each is no limit on them all.
    grown = np.flatnonzero((at_first == 0) | (table["entries"][chosen] <= at_first))
    weights = shapes.total_bytes[chosen] * (gained / references)
    ranked = chosen[grown[np.argsort(-weights[grown], kind="stable")]].tolist()
    found = (shape for shape in ranked if CONTAINERS & snapshot.base_names(int(table["first_object"][shape])))
    return np.fromiter(islice(found, SHAPES_SEARCHED), int)


def _declared(snapshot: Snapshot, referent: Referent) -> Iterator[Bound]:
    for known in attribute_limits():
        if known.type_name not in snapshot.type_names:
            continue
        for name in (None, *known.containers):
            for owner in (referent.owners(f".{name}") if name else referent).objects.tolist():
                if known.type_name in snapshot.base_names(owner) and (bound := _bound(snapshot, known, owner, name)):
                    yield bound


def _bound(snapshot: Snapshot, known: AttributeLimit, owner: int, name: str | None) -> Bound | None:
    """Of the owner's container of this name, or with no name of the owner itself."""
    container = attribute(snapshot, owner, name) if name else owner
    weight = snapshot.count(attribute(snapshot, owner, known.weight)) if known.weight else None
    limit = snapshot.count(attribute(snapshot, owner, known.limit))
    return Bound(container, limit, weight or 0) if limit else None


def _rows(snapshot: Snapshot, containers: Array, bounds: list[Bound]) -> list[tuple[int, ...]]:
    """None at all, unless each container that has anything in it keeps to a limit."""
    # Of a high and a low water mark, the high one says how much it will hold.
    highest = {bound.container: bound for bound in sorted(bounds, key=lambda bound: bound.limit)}
    rows: list[tuple[int, ...]] = []
    for container in containers.tolist():
        length, bound = _length(snapshot, container), highest.get(container)
        if bound and (fill := max(length, bound.weight)) <= OVERSHOOT * bound.limit:
            room = max(bound.limit - fill, 0) * max(length, 1) // max(fill, 1)
            files = snapshot.codes["file_text"][snapshot.codes["object"] == bound.code_object]
            rows.append((container, length, bound.limit, room, next(iter(files), NO_TEXT), bound.line))
        elif length:
            return []
    return rows


def _length(snapshot: Snapshot, container: int) -> int:
    return int(np.isin(snapshot.kinds(snapshot.edges_of(np.array([container]))), (Kind.ITEM, Kind.VALUE)).sum())
