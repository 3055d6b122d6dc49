"""Turns the columns that the walker sent into a snapshot's: addresses become rows, and C variables get their names."""

import os

import numpy as np

from leakhunt.capture.cpython.symbols import variable_names
from leakhunt.capture.walker.protocol import Role
from leakhunt.capture.walker.regions import Survey
from leakhunt.capture.walker.stream import Stream
from leakhunt.heap.graph.garbage import unreachable
from leakhunt.heap.graph.greenlets import suspended_greenlets
from leakhunt.heap.graph.kernels import AddressIndex
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.snapshot import COLUMNS, PLACE_MASK, ROOT, WALKED, Array, Place, Snapshot

INTERPRETER_IMAGE = "python"


def assemble(incoming: Stream, index: AddressIndex, survey: Survey, kernel_rows: list[int]) -> dict[str, Array]:
    columns = {name: incoming.array(name) for name in WALKED if name != "edge_target"}
    if len({len(columns[name]) for name in ("address", "size", "flags")}) > 1:
        raise ValueError("its columns differ in length")
    tables = [table for table in columns.values() if "object" in (table.dtype.names or ())]
    wanted = incoming.array("edge_target")
    columns["edge_target"], *rows = index.find_rows(
        columns["address"], [wanted, *(table["object"] for table in tables)]
    )
    for table, found in zip(tables, rows, strict=True):
        table["object"] = found
    _resolve_interior_pointers(columns, wanted)
    _name_static_words(columns, incoming.array("static_words"), survey)
    columns["footprint"] = np.concatenate([columns["footprint"], kernel_rows])
    return columns | {"integers": incoming.array("integers")}


def uproot_collectable_greenlets(snapshot: Snapshot) -> None:
    """Where greenlet lets the collector take a suspended one, as on 3.15, one in a dead cycle is garbage."""
    edges, greenlets = suspended_greenlets(snapshot)
    if len(edges):
        snapshot.edge_target[edges[unreachable(snapshot)[greenlets]]] = ROOT


def _resolve_interior_pointers(columns: dict[str, Array], wanted: Array) -> None:
    """A word that points to no block's start may point into one. What points to nothing stays an edge to the root."""
    blocks = np.flatnonzero(columns["flags"] & PLACE_MASK == Place.NATIVE)
    if not len(blocks):
        return
    blocks = blocks[np.argsort(columns["address"][blocks], kind="stable")]
    edges = np.flatnonzero(columns["edge_target"] == ROOT)
    before = blocks[np.searchsorted(columns["address"][blocks], wanted[edges], side="right") - 1]
    # malloc's own lists point at a chunk's header, which is in the last word of the block before.
    is_inside = wanted[edges] - columns["address"][before] < (columns["size"][before] // 16 * 16).astype(np.uint64)
    columns["edge_target"][edges[is_inside]] = before[is_inside]


def _name_static_words(columns: dict[str, Array], words: Array, survey: Survey) -> None:
    words = words[columns["edge_target"][words["edge"]] != ROOT]
    edges, addresses = words["edge"], words["address"]
    numbers: dict[str, int] = {}
    for region in survey.regions:
        inside = slice(*np.searchsorted(addresses, [region.mapping.start, region.mapping.end]))
        if region.image and inside.start < inside.stop:
            library = INTERPRETER_IMAGE if region.role == Role.INTERPRETER_DATA else os.path.basename(region.image.path)
            names = (f"{library}: {name}" for name in variable_names(survey.open_file, region.image, addresses[inside]))
            columns["edge_label"][edges[inside]] = [
                len(columns["labels"]) + numbers.setdefault(name, len(numbers)) for name in names
            ]
    texts = [name.encode(errors="replace") for name in numbers]
    labels = [(Kind.STATIC, Flag.POSSIBLE, len(columns["text_ends"]) + number) for number in numbers.values()]
    ends = len(columns["text_bytes"]) + np.cumsum([len(text) for text in texts], dtype=np.int64)
    additions = {
        "labels": np.array(labels, COLUMNS["labels"]),
        "text_ends": ends,
        "text_bytes": np.frombuffer(b"".join(texts), np.uint8),
    }
    columns.update({name: np.concatenate([columns[name], added]) for name, added in additions.items()})
