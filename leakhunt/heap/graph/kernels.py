"""The Python face of the C kernels in c/. ctypes lets go of the GIL while they run."""

import ctypes
import importlib.util
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from ctypes import POINTER, c_bool, c_int64, c_uint32, c_uint64, c_void_p
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from leakhunt.heap import roots
from leakhunt.heap.arrays import pieces
from leakhunt.heap.snapshot import Array, Snapshot

ABSENT = -1  # in place of the row of a key

Result = TypeVar("Result")


class Shape(ctypes.Structure):
    """A row of `Shapes.table`. tools/generate_headers.py declares this and Graph in c/protocol.h."""

    _fields_ = (
        *((name, c_uint64) for name in ("key", "step")),
        *(
            (name, c_uint32)
            for name in ("parent", "depth", "unnamed_run", "holder_type", "first_object", "last_object")
        ),
        *((name, c_int64) for name in ("entries", "objects", "bytes", "references")),
    )


class Graph(ctypes.Structure):
    EDGE_COLUMNS = ("edge_start", "edge_target", "edge_label")
    _fields_ = (("count", c_uint32), *((name, POINTER(c_uint32)) for name in EDGE_COLUMNS))


class _ArrayOf:
    """A parameter that takes only a contiguous array of one dtype, because a kernel would run off any other."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype = np.dtype(dtype)

    def address(self, array: Array) -> int:
        if array.dtype != self._dtype:
            raise TypeError(f"expected an array of {self._dtype}, not of {array.dtype}")
        if not array.flags.c_contiguous:
            raise TypeError("expected a contiguous array")
        return array.ctypes.data

    def from_param(self, array: Array | None) -> c_void_p:
        return c_void_p(None if array is None else self.address(array))


class _GraphOfSnapshot:
    """A parameter that takes a snapshot, and passes its edges."""

    def from_param(self, snapshot: Snapshot) -> object:
        addresses = (U32.address(getattr(snapshot, name)) for name in Graph.EDGE_COLUMNS)
        return ctypes.byref(Graph(len(snapshot), *(ctypes.cast(each, POINTER(c_uint32)) for each in addresses)))


SHAPE = np.dtype(Shape)
MASK, SHAPES = _ArrayOf(bool), _ArrayOf(SHAPE)
U8, U32, U64, I32, I64 = map(_ArrayOf, ("u1", "u4", "u8", "i4", "i8"))
GRAPH, INDEX, NUMBER = _GraphOfSnapshot(), c_void_p, c_uint64

# The result and the parameters of each kernel.
SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "new_index": (INDEX, []),
    "free_index": (None, [INDEX]),
    "add_addresses": (c_bool, [INDEX, NUMBER, U64]),
    "rank_addresses": (c_bool, [INDEX]),
    "set_rows": (c_bool, [INDEX, NUMBER, NUMBER, U64]),
    "find_rows": (c_bool, [INDEX, NUMBER, U64, U32]),
    "index_keys": (c_bool, [U32, NUMBER, U64, NUMBER]),
    "find_keys": (c_bool, [U32, NUMBER, U64, NUMBER, U64, I32]),
    "compare_records": (c_bool, [NUMBER, NUMBER, U8, U8, I32, MASK]),
    "subtract_references": (c_bool, [GRAPH, MASK, MASK, I32]),
    "close_reachable": (c_bool, [GRAPH, MASK, MASK, MASK, U32]),
    "ungroup_shared": (c_bool, [GRAPH, MASK, U32, MASK, U32]),
    "free_by_counts": (c_bool, [GRAPH, MASK, MASK, I32, I32, MASK, MASK]),
    "count_and_sum": (c_bool, [NUMBER, U32, I64, I64, I64]),
    "add_to_ancestors": (c_bool, [NUMBER, U32, U32, I64]),
    "inherit_marks": (c_bool, [NUMBER, U32, U32, U32]),
    "find_paths": (c_bool, [GRAPH, U8, U8, NUMBER, I64, NUMBER, U32, U32, U32]),
    "find_traits": (c_bool, [GRAPH, U8, I64, MASK, I32, U8]),
    "path_length": (NUMBER, [U32, NUMBER]),
    "trace_back": (None, [U32, NUMBER, U32]),
    "hash_texts": (c_bool, [NUMBER, I64, U8, U64]),
    "find_shapes": (NUMBER, [GRAPH, U32, U32, U32, U64, U64, NUMBER, MASK, U32, I64, U32, SHAPES]),
    "derive_keys": (c_bool, [NUMBER, SHAPES, U64]),
    "find_dominators": (c_bool, [GRAPH, MASK, U32, U32, U32, U32]),
    "find_components": (c_bool, [GRAPH, MASK, MASK, U32]),
}


def _load_library() -> ctypes.CDLL:
    if not (spec := importlib.util.find_spec("leakhunt.heap.graph._kernels")):
        raise ImportError("leakhunt's C parts are not built: install it with `pip install .`")
    library = ctypes.CDLL(spec.origin)
    for name, (result, parameters) in SIGNATURES.items():
        # A build that lacks a new kernel must still import, or the headers for the next build could not be generated.
        if function := getattr(library, name, None):
            function.restype, function.argtypes = result, parameters
    return library


_library = _load_library()


def _call(name: str, *arguments: Snapshot | Array | c_void_p | int | None) -> int:
    """Calls a kernel that returns false, 0 or NULL if it runs out of memory."""
    if not (outcome := getattr(_library, name)(*arguments)):
        raise MemoryError
    return int(outcome)


class AddressIndex:
    """Finds rows by address. It can take in a column of addresses while that still grows."""

    def __init__(self) -> None:
        # As an int, the pointer would be hidden from a process's snapshot of itself, and the index would look lost.
        self._index = c_void_p(_call("new_index"))
        self._count = 0

    def close(self) -> None:
        _library.free_index(self._index)

    def catch_up(self, addresses: Array) -> None:
        _call("add_addresses", self._index, len(addresses) - self._count, addresses[self._count :])
        self._count = len(addresses)

    def complete(self, addresses: Array) -> None:
        """Call it once, when the column is whole."""
        self.catch_up(addresses)
        _call("rank_addresses", self._index)
        in_pieces(len(addresses), lambda piece: self._set_rows(piece.start, addresses[piece]))

    def _set_rows(self, first_row: int, addresses: Array) -> None:
        _call("set_rows", self._index, first_row, len(addresses), addresses)

    def look_up(self, wanted: Array, rows: Array) -> Array:
        """Fills in their rows. An address that is no object's gets the root's."""
        _call("find_rows", self._index, len(wanted), np.ascontiguousarray(wanted, np.uint64), rows)
        return rows

    def rows_of(self, wanted: Array) -> Array:
        rows = np.empty(len(wanted), np.uint32)
        in_pieces(len(wanted), lambda piece: self.look_up(wanted[piece], rows[piece]))
        return rows


def in_pieces(count: int, work: Callable[[slice], Result]) -> list[Result]:
    """Shares a column out between two threads. The pool starts none until it is used, and one piece is worth none."""
    shares = pieces(count)
    with ThreadPoolExecutor(2) as pool:
        return list((pool.map if len(shares) > 1 else map)(work, shares))


def find_rows(addresses: Array, wanted: list[Array]) -> list[Array]:
    """For each array of addresses, their rows. One that is no object's gets the root's."""
    with closing(AddressIndex()) as index:
        index.complete(addresses)
        return list(map(index.rows_of, wanted))


class KeyIndex:
    """Finds rows by any 64-bit key. Of several rows with one key, it finds the first."""

    def __init__(self, keys: Array) -> None:
        self._keys = np.ascontiguousarray(keys, np.uint64)
        # With a third of the slots empty, a search for a missing key takes five steps.
        self._slots = np.zeros(1 << (3 * len(keys) // 2).bit_length(), np.uint32)
        _call("index_keys", self._slots, len(self._slots), self._keys, len(keys))

    def find(self, wanted: Array) -> Array:
        """A row for each, or ABSENT."""
        wanted, rows = np.ascontiguousarray(wanted, np.uint64), np.empty(len(wanted), np.int32)
        _call("find_keys", self._slots, len(self._slots), self._keys, len(wanted), wanted, rows)
        return rows


def rows_of_few(column: Array, wanted: Array) -> Array:
    """The row of each wanted value, or ABSENT. The values must differ. This saves indexing a long column."""
    rows = np.full(len(wanted), ABSENT)
    if len(wanted):
        positions = KeyIndex(wanted).find(column)
        found = np.flatnonzero(positions != ABSENT)
        rows[positions[found]] = found
    return rows


def equal_rows(these: Array, those: Array, rows: Array) -> Array:
    """`these == those[rows]` for two tables, without the copy. Nothing equals an ABSENT row."""
    is_same = np.empty(len(these), bool)
    _call("compare_records", len(these), these.itemsize, these.view(np.uint8), those.view(np.uint8), rows, is_same)
    return is_same


def subtract_references(snapshot: Snapshot, labels: Array, holders: Array, counts: Array) -> Array:
    """Takes one from `counts`, in place, for each edge that has a chosen label and a chosen holder."""
    _call("subtract_references", snapshot, labels, holders, counts)
    return counts


def spread(snapshot: Snapshot, labels: Array, marks: Array, within: Array) -> Array:
    """Gives each object `within` reach the mark of the nearest marked object. 0 is no mark."""
    marked = marks.astype(np.uint32)
    _call("close_reachable", snapshot, labels, marked != 0, within.copy(), marked)
    return marked


def out_of_reach(snapshot: Snapshot, labels: Array, starts: Array, within: Array) -> Array:
    """Leaves in the mask `within` only the objects to which no way through it leads from the `starts`."""
    _call("close_reachable", snapshot, labels, starts, within, None)
    return within


def ungroup_shared(snapshot: Snapshot, labels: Array, parent_edge: Array, is_holder: Array, group: Array) -> None:
    """Takes out of its group each object that can be reached without passing through one of the group's holders."""
    _call("ungroup_shared", snapshot, labels, parent_edge, is_holder, group)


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
    """Adds each node's amount to those of all its ancestors, in place."""
    _call("add_to_ancestors", len(order), order, np.ascontiguousarray(parent, np.uint32), sums)
    return sums


def subtree_sums(order: Array, parent: Array, amount: Array) -> Array:
    return add_to_ancestors(order, parent, amount.astype(np.int64))


def pass_down(order: Array, parent: Array, marks: Array) -> Array:
    """Gives each node of a tree the mark of its nearest marked ancestor, in place. 0 is no mark."""
    _call("inherit_marks", len(order), order, np.ascontiguousarray(parent, np.uint32), marks)
    return marks


def inherit(order: Array, parent: Array, marks: Array) -> Array:
    return pass_down(order, parent, marks.astype(np.uint32))


def find_paths(
    snapshot: Snapshot, label_tier: Array, traits: Array, passing: Array, parent_edge: Array
) -> tuple[Array, Array]:
    """Fills in `parent_edge`, and returns each object's parent and the order of the search."""
    parent, order = np.empty(len(snapshot), np.uint32), np.empty(len(snapshot), np.uint32)
    interpreter = snapshot.root(roots.INTERPRETER) or len(snapshot)
    _call("find_paths", snapshot, label_tier, traits, len(passing), passing, interpreter, parent, parent_edge, order)
    return parent, order


def find_traits(snapshot: Snapshot, unexplained: Array, possible: Array) -> Array:
    """What `find_paths` needs to know of each object. This takes one from `unexplained` for each possible edge."""
    traits = np.empty(len(snapshot), np.uint8)
    _call("find_traits", snapshot, snapshot.place, snapshot.size, possible, unexplained, traits)
    return traits


def trace_back(parent: Array, obj: int) -> Array:
    """The objects from the root's child down to this one."""
    chain = np.empty(_library.path_length(parent, obj), np.uint32)
    _library.trace_back(parent, obj, chain)
    return chain[::-1]


def hash_texts(snapshot: Snapshot) -> Array:
    hashes = np.empty(len(snapshot.text_ends), np.uint64)
    _call("hash_texts", len(hashes), snapshot.text_ends, snapshot.text_bytes, hashes)
    return hashes


def find_shapes(
    snapshot: Snapshot, tree: tuple[Array, Array, Array], steps: tuple[Array, Array, int, Array]
) -> tuple[Array, Array]:
    """Returns the shapes, and each object's shape."""
    # There is room for a shape to each object, but only the rows that are written become resident.
    table, shape_of = np.empty(len(snapshot), SHAPE), np.zeros(len(snapshot), np.uint32)
    count = _call("find_shapes", snapshot, *tree, *steps, snapshot.type, snapshot.size, shape_of, table)
    table.resize(count, refcheck=False)
    return table, shape_of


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
