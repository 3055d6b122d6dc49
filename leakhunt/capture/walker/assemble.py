"""Turns the columns that the walker sent into a snapshot's: addresses become rows, and C variables get their names."""

import os
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from leakhunt.capture.cpython.symbols import load_variables, variable_names
from leakhunt.capture.walker.protocol import Role
from leakhunt.capture.walker.regions import Survey
from leakhunt.capture.walker.stream import Stream
from leakhunt.heap.graph.garbage import unreachable
from leakhunt.heap.graph.greenlets import suspended_greenlets
from leakhunt.heap.graph.kernels import AddressIndex, in_pieces
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.snapshot import COLUMNS, PLACE_MASK, ROOT, WALKED, Array, Place, Snapshot

INTERPRETER_IMAGE = "python"


def assemble(incoming: Stream, index: AddressIndex, survey: Survey, kernel_rows: list[int]) -> dict[str, Array]:
    incoming.trim()
    columns = {name: incoming.array(name) for name in WALKED if name != "edge_target"}
    if len({len(columns[name]) for name in ("address", "size", "flags")}) > 1:
        raise ValueError("its columns differ in length")
    index.complete(columns["address"])
    for table in (table for table in columns.values() if "object" in (table.dtype.names or ())):
        table["object"] = index.rows_of(table["object"])
    columns["edge_target"], strays, addresses = _find_targets(incoming, index)
    _resolve_interior_pointers(columns, strays, addresses)
    _name_static_words(columns, incoming.array("static_words"), survey)
    columns["footprint"] = np.concatenate([columns["footprint"], kernel_rows])
    return columns | {"integers": incoming.array("integers")}


def symbol_loading(survey: Survey) -> Iterator[Callable[[], None]]:
    """Short pieces of `assemble`'s work that can be done before the columns have come."""
    images = dict.fromkeys(region.image for region in survey.regions if region.image)
    return (partial(load_variables, survey.open_file, image) for image in images)


def uproot_collectable_greenlets(snapshot: Snapshot) -> None:
    """Where greenlet lets the collector take a suspended one, as on 3.15, one in a dead cycle is garbage."""
    edges, greenlets = suspended_greenlets(snapshot)
    if len(edges):
        snapshot.edge_target[edges[unreachable(snapshot)[greenlets]]] = ROOT


def _find_targets(incoming: Stream, index: AddressIndex) -> tuple[Array, Array, Array]:
    """Returns each edge's row, then the edges that point to the start of nothing, and where those point.

    The addresses are the largest column, so their memory is given back as they are used.
    """
    wanted = incoming.array("edge_target")
    rows = np.empty(len(wanted), np.uint32)

    def resolve(piece: slice) -> tuple[Array, Array]:
        strays = piece.start + np.flatnonzero(index.look_up(wanted[piece], rows[piece]) == ROOT)
        addresses = wanted[strays]
        incoming.release("edge_target", piece)
        return strays, addresses

    strays, addresses = zip(*in_pieces(len(wanted), resolve), strict=True)
    return rows, np.concatenate(strays), np.concatenate(addresses)


def _resolve_interior_pointers(columns: dict[str, Array], edges: Array, wanted: Array) -> None:
    """A word that points to no block's start may point into one. What points to nothing stays an edge to the root."""
    blocks = np.flatnonzero(columns["flags"] & PLACE_MASK == Place.NATIVE)
    if not len(blocks):
        return
    blocks = blocks[np.argsort(columns["address"][blocks], kind="stable")]
    before = blocks[np.searchsorted(columns["address"][blocks], wanted, side="right") - 1]
    # malloc's own lists point at a chunk's header, which is in the last word of the block before.
    is_inside = wanted - columns["address"][before] < (columns["size"][before] // 16 * 16).astype(np.uint64)
    columns["edge_target"][edges[is_inside]] = before[is_inside]


def _name_static_words(columns: dict[str, Array], words: Array, survey: Survey) -> None:
    words = words[columns["edge_target"][words["edge"]] != ROOT]
    edges, addresses = words["edge"], np.ascontiguousarray(words["address"])
    numbers: dict[str, int] = {}
    for region in survey.regions:
        inside = slice(*addresses.searchsorted([region.mapping.start, region.mapping.end]))
        if region.image and inside.start < inside.stop:
            library = INTERPRETER_IMAGE if region.role == Role.INTERPRETER_DATA else os.path.basename(region.image.path)
            names, which = variable_names(survey.open_file, region.image, addresses[inside])
            added = np.array([numbers.setdefault(f"{library}: {name}", len(numbers)) for name in names])
            columns["edge_label"][edges[inside]] = len(columns["labels"]) + added[which]
    texts = [name.encode(errors="replace") for name in numbers]
    labels = [(Kind.STATIC, Flag.POSSIBLE, len(columns["text_ends"]) + number) for number in numbers.values()]
    ends = len(columns["text_bytes"]) + np.cumsum([len(text) for text in texts], dtype=np.int64)
    additions = {
        "labels": np.array(labels, COLUMNS["labels"]),
        "text_ends": ends,
        "text_bytes": np.frombuffer(b"".join(texts), np.uint8),
    }
    columns.update({name: np.concatenate([columns[name], added]) for name, added in additions.items()})
