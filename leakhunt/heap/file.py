"""The snapshot file: a zip of a JSON manifest and one member for each column. docs/snapshots.md has the format."""

import json
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from leakhunt.errors import LeakhuntError
from leakhunt.files import replacing
from leakhunt.heap.planes import fill_from_planes, planes_of
from leakhunt.heap.snapshot import COLUMNS, Array, Collector, Process, Snapshot
from leakhunt.heap.validate import validate

FORMAT = "leakhunt snapshot"
VERSION = 1
MANIFEST = "manifest.json"


def save(snapshot: Snapshot, path: Path) -> None:
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "process": asdict(snapshot.process),
        "collector": asdict(snapshot.collector),
        "sections": {name: len(getattr(snapshot, name)) for name in COLUMNS},
    }
    with replacing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(MANIFEST, json.dumps(manifest))
        for name in COLUMNS:
            archive.writestr(name, b"".join(planes_of(name, getattr(snapshot, name))))


def load(path: Path) -> Snapshot:
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = _read_manifest(archive, path)
        with ThreadPoolExecutor(2) as pool:
            sections = pool.map(lambda name: _read_section(path, name, manifest["sections"].get(name, 0)), COLUMNS)
            columns = dict(zip(COLUMNS, sections, strict=True))
        snapshot = Snapshot(Process(**manifest["process"]), Collector(**manifest["collector"]), **columns)
        validate(snapshot)
    except _DAMAGE as error:
        raise _unreadable(path, error) from error
    return snapshot


def load_process(path: Path) -> Process:
    """Whose snapshot this is, and of when, without reading the heap."""
    try:
        with zipfile.ZipFile(path) as archive:
            return Process(**_read_manifest(archive, path)["process"])
    except _DAMAGE as error:
        raise _unreadable(path, error) from error


# zipfile raises RuntimeError for a member that claims to be encrypted or compressed in an unknown way.
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


def _unreadable(path: Path, error: Exception) -> LeakhuntError:
    if isinstance(error, OSError) and error.filename:
        return LeakhuntError(f"Cannot read {path}: {error.strerror}.", "Check the name, and who may read the file.")
    return LeakhuntError(
        f"{path} is not a leakhunt snapshot, or is damaged ({error}).",
        "Copy it again as binary, or take a new one with `leakhunt snapshot`.",
    )


def _read_manifest(archive: zipfile.ZipFile, path: Path) -> Any:
    manifest = json.loads(archive.read(MANIFEST))
    if manifest["format"] != FORMAT:
        raise ValueError("it is of another format")
    if manifest["version"] > VERSION:
        raise LeakhuntError(
            f"{path} has format version {manifest['version']}, newer than {VERSION}.", "Upgrade leakhunt."
        )
    return manifest


def _read_section(path: Path, name: str, rows: int) -> Array:
    """It opens the archive for itself, since threads cannot share one where there is no GIL."""
    dtype = COLUMNS[name]
    if not rows:
        return np.empty(0, dtype)
    with zipfile.ZipFile(path) as archive, archive.open(name) as section:
        planes = (section.read(rows) for _ in range(dtype.itemsize))
        # The first plane proves the length, before any memory is asked for on the manifest's word.
        if archive.getinfo(name).file_size != rows * dtype.itemsize or len(first := next(planes)) != rows:
            raise ValueError(f"its {name} section has the wrong length")
        fill_from_planes(name, column := np.zeros(rows, dtype), chain([first], planes))
    return column
