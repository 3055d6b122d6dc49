"""A folder with two Parquet tables, objects and edges. docs/exports.md describes their columns."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import numpy as np

from leakhunt.errors import LeakhuntError
from leakhunt.files import replacing
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.snapshot import ROOT, Array

try:
    import pyarrow
    import pyarrow.parquet
except ImportError as missing:
    raise LeakhuntError(
        "The parquet format needs pyarrow, which is not installed.",
        "Install leakhunt's `parquet` extra, or run `pip install pyarrow`.",
    ) from missing

PLACES = ["generation 0", "generation 1", "generation 2", "frozen", "untracked", "root", "native"]
ROWS_AT_ONCE = 1 << 20


def write(heap: Heap, folder: Path) -> None:
    try:
        folder.mkdir(0o700, exist_ok=True)
    except OSError as error:
        raise LeakhuntError(f"Cannot make {folder}: {error.strerror}.", "Choose another place for it.") from error
    # Neither file is replaced until both are written.
    with replacing(folder / "objects.parquet") as objects, replacing(folder / "edges.parquet") as edges:
        # pyarrow lets go of the GIL, but writes a table on one thread.
        with ThreadPoolExecutor(1) as pool:
            written = pool.submit(lambda: _write_table(_edges(heap), edges))
            _write_table(_objects(heap), objects)
        written.result()


def _write_table(columns: dict[str, Any], file: IO[bytes]) -> None:
    pyarrow.parquet.write_table(pyarrow.table(columns), file, row_group_size=ROWS_AT_ONCE, compression="zstd")


def _objects(heap: Heap) -> dict[str, Any]:
    snapshot, rows = heap.snapshot, np.arange(len(heap.snapshot), dtype=np.int32)
    return {
        "id": rows,
        "address": snapshot.address.view(np.int64),
        "type": _named(snapshot.type, list(snapshot.type_names)),
        "is_object": snapshot.is_object,
        "place": _named(snapshot.place, list(PLACES)),
        "size": snapshot.size,
        "retained": heap.dominators.retained,
        "refcount": snapshot.refcount.astype(np.int64),
        "parent": pyarrow.array(heap.paths.parent.view(np.int32), mask=rows == ROOT),
        "dominator": pyarrow.array(heap.dominators.dominator.view(np.int32), mask=rows == ROOT),
    }


def _edges(heap: Heap) -> dict[str, Any]:
    snapshot = heap.snapshot
    is_real = snapshot.edge_target != ROOT
    labels = snapshot.edge_label[is_real]
    holders = np.repeat(np.arange(len(snapshot), dtype=np.int32), np.diff(snapshot.edge_start))
    return {
        "holder": holders[is_real],
        "target": snapshot.edge_target[is_real].view(np.int32),
        "kind": _named(labels, [Kind(kind).name.lower() for kind in snapshot.labels["kind"].tolist()]),
        "name": _named(labels, snapshot.texts(snapshot.labels["text"])),
        "owns": snapshot.labels_with(Flag.OWNS)[labels],
        "seen_by_collector": snapshot.labels_with(Flag.SEEN)[labels],
        "is_guess": snapshot.labels_with(Flag.POSSIBLE)[labels],
    }


def _named(numbers: Array, names: list[str | None]) -> Any:
    """A column of text that stores each name once."""
    return pyarrow.array(names, pyarrow.string()).dictionary_encode().take(numbers)
