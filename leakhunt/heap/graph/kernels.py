"""The Python face of the C kernels in c/. ctypes lets go of the GIL while they run."""

import ctypes
import importlib.util
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from leakhunt.heap.snapshot import Array, Snapshot

Argument = Snapshot | Array | ctypes.c_void_p | int

PIECE = 1 << 20
SHAPE = np.dtype(
    [(name, "u8") for name in ("key", "step")]
    + [(name, "u4") for name in ("parent", "depth", "unnamed_run", "holder_type", "first_object", "last_object")]
    + [(name, "i8") for name in ("entries", "objects", "bytes", "references")]
)

_spec = importlib.util.find_spec("leakhunt.heap.graph._kernels")
if not _spec:
    raise ImportError("leakhunt's C parts are not built: install it with `pip install .`")
_library = ctypes.CDLL(_spec.origin)


class _Graph(ctypes.Structure):
    _fields_ = (("count", ctypes.c_uint32), *((name, ctypes.c_void_p) for name in ("start", "target", "label")))


def _argument(value: Argument) -> object:
    if isinstance(value, Snapshot):
        columns = (value.edge_start, value.edge_target, value.edge_label)
        return ctypes.byref(_Graph(len(value), *map(_argument, columns)))
    if isinstance(value, ctypes.c_void_p):
        return value
    if isinstance(value, int):
        return ctypes.c_uint64(value)
    assert value.flags.c_contiguous
    return ctypes.c_void_p(value.ctypes.data)


def _call(name: str, *arguments: Argument, result: type = ctypes.c_bool) -> int:
    function = _library[name]
    function.restype = result
    if not (outcome := function(*map(_argument, arguments))):
        raise MemoryError
    return int(outcome)


class AddressIndex:
    """Finds rows by address. It can take in a column of addresses while that still grows."""

    def __init__(self) -> None:
        # As an int, the pointer would be hidden from a process's snapshot of itself, and the index would look lost.
        self._index = ctypes.c_void_p(_call("new_index", result=ctypes.c_void_p))
        self._count = 0

    def close(self) -> None:
        _library.free_index(self._index)

    def catch_up(self, addresses: Array) -> None:
        _call("add_addresses", self._index, len(addresses) - self._count, addresses[self._count :])
        self._count = len(addresses)

    def find_rows(self, addresses: Array, wanted: list[Array]) -> list[Array]:
        """Call it once, when the column is whole."""
        self.catch_up(addresses)
        _call("rank_addresses", self._index)
        found = [np.empty(len(each), np.uint32) for each in wanted]
        pieces = [
            (each[start : start + PIECE], rows[start : start + PIECE])
            for each, rows in zip(wanted, found, strict=True)
            for start in range(0, len(each), PIECE)
        ]
        with ThreadPoolExecutor(2) as pool:
            # The pool starts no thread until it is used, and a small heap is not worth one.
            run = pool.map if len(addresses) > PIECE else map
            list(run(lambda row: self._set_rows(row, addresses[row : row + PIECE]), range(0, len(addresses), PIECE)))
            list(run(lambda piece: self._look_up(*piece), pieces))
        return found

    def _set_rows(self, first_row: int, addresses: Array) -> None:
        _call("set_rows", self._index, first_row, len(addresses), addresses)

    def _look_up(self, wanted: Array, rows: Array) -> None:
        _call("find_rows", self._index, len(wanted), np.ascontiguousarray(wanted, np.uint64), rows)


def find_rows(addresses: Array, wanted: list[Array]) -> list[Array]:
    """For each array of addresses, their rows. One that is no object's gets the root's."""
    with closing(AddressIndex()) as index:
        return index.find_rows(addresses, wanted)


def refcounts_without(snapshot: Snapshot, labels: Array, holders: Array) -> Array:
    """Each refcount, less the edges to it that have a chosen label and a chosen holder."""
    # An immortal object's count would read as negative.
    counts: Array = np.minimum(snapshot.refcount, 2**31 - 1).view(np.int32)
    _call("subtract_references", snapshot, labels, holders, counts)
    return counts


def spread(snapshot: Snapshot, labels: Array, marks: Array, within: Array) -> Array:
    """Gives each object `within` reach the mark of the nearest marked object. 0 is no mark."""
    marked = marks.astype(np.uint32)
    _call("spread_marks", snapshot, labels, within, marked)
    return marked


def entered_from_outside(snapshot: Snapshot, labels: Array, group: Array) -> Array:
    entered = np.zeros(len(snapshot), bool)
    _call("mark_entered", snapshot, labels, group, entered)
    return entered


def free_by_counts(
    snapshot: Snapshot, owning: Array, possible: Array, counts: Array, unexplained: Array, dying: Array, freed: Array
) -> None:
    """Updates `counts`, `unexplained` and `freed`."""
    _call("free_by_counts", snapshot, owning, possible, counts, unexplained, dying, freed)


def count_and_sum(group: Array, amount: Array, group_count: int) -> tuple[Array, Array]:
    counts, sums = np.zeros((2, group_count), np.int64)
    _call("count_and_sum", len(group), group.astype(np.uint32, copy=False), amount, counts, sums)
    return counts, sums


def add_to_ancestors(order: Array, parent: Array, sums: Array) -> Array:
    """In place, on 64-bit integers."""
    _call("add_to_ancestors", len(order), order, np.ascontiguousarray(parent, np.uint32), sums)
    return sums


def subtree_sums(order: Array, parent: Array, amount: Array) -> Array:
    return add_to_ancestors(order, parent, amount.astype(np.int64))


def inherit(order: Array, parent: Array, marks: Array) -> Array:
    """Gives each node of a tree the mark of its nearest marked ancestor. 0 is no mark."""
    marked = marks.astype(np.uint32)
    _call("inherit_marks", len(order), order, np.ascontiguousarray(parent, np.uint32), marked)
    return marked


def find_paths(
    snapshot: Snapshot, label_tier: Array, traits: Array, is_passing: Array, parent_edge: Array
) -> tuple[Array, Array]:
    """Fills in `parent_edge`, and returns each object's parent and the order of the search."""
    parent, order = np.empty(len(snapshot), np.uint32), np.empty(len(snapshot), np.uint32)
    _call("find_paths", snapshot, label_tier, traits, is_passing, parent, parent_edge, order)
    return parent, order


def find_traits(snapshot: Snapshot, unexplained: Array, possible: Array) -> Array:
    """What `find_paths` needs to know of each object. This uses `unexplained` up."""
    traits = np.empty(len(snapshot), np.uint8)
    _call("find_traits", snapshot, snapshot.place, possible, unexplained, traits)
    return traits


def trace_back(parent: Array, obj: int) -> Array:
    """The objects from the root's child down to this one."""
    chain = np.empty(_call("trace_back", parent, obj, 0, result=ctypes.c_uint64) - 1, np.uint32)
    _call("trace_back", parent, obj, chain, result=ctypes.c_uint64)
    return chain[::-1]


def hash_texts(snapshot: Snapshot) -> Array:
    hashes = np.empty(len(snapshot.text_ends), np.uint64)
    _call("hash_texts", len(hashes), snapshot.text_ends, snapshot.text_bytes, hashes)
    return hashes


def find_shapes(
    snapshot: Snapshot, tree: tuple[Array, Array, Array], steps: tuple[Array, Array, int, Array]
) -> tuple[Array, Array]:
    """Returns the shapes, and each object's shape."""
    shape_of, count = np.empty(len(snapshot), np.uint32), np.zeros(1, np.uint64)
    found = _call(
        "find_shapes", snapshot, *tree, *steps, snapshot.type, snapshot.size, shape_of, count, result=ctypes.c_void_p
    )
    try:
        return np.frombuffer(ctypes.string_at(found, int(count[0]) * SHAPE.itemsize), SHAPE), shape_of
    finally:
        _library.free_shapes(ctypes.c_void_p(found))


def derive_keys(shapes: Array, given: Array) -> Array:
    """The key of each shape, where some shapes are given another key and so change those below them. 0 gives none."""
    keys = given.astype(np.uint64)
    keys[0] = shapes["key"][0]
    _call("derive_keys", len(shapes), shapes, keys)
    return keys


def find_dominators(snapshot: Snapshot, labels: Array, parent: Array, parent_edge: Array) -> tuple[Array, Array]:
    """Returns each object's immediate dominator, and an order that has each after its dominator."""
    dominator, order = np.zeros(len(snapshot), np.uint32), np.zeros(len(snapshot), np.uint32)
    _call("find_dominators", snapshot, labels, parent, parent_edge, dominator, order)
    return dominator, order


def find_components(snapshot: Snapshot, labels: Array, chosen: Array) -> Array:
    component = np.zeros(len(snapshot), np.uint32)
    _call("find_components", snapshot, labels, chosen, component)
    return component
