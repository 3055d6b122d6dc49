"""Opens a file that a user names as a source: a core, which has yet to be walked, or a snapshot."""

from pathlib import Path

from leakhunt.heap.readers import open_process, open_snapshot
from leakhunt.heap.snapshot import Process, Snapshot

ELF_MAGIC, ZSTD_MAGIC = b"\x7fELF", b"\x28\xb5\x2f\xfd"
OWN_ROOT = Path("/")


def is_core(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(ELF_MAGIC)) in (ELF_MAGIC, ZSTD_MAGIC)
    except OSError:
        return False  # opening it as a snapshot says why


def snapshot_in(path: Path, root: Path = OWN_ROOT, *, with_values: bool = False, with_buffers: bool = True) -> Snapshot:
    """A core's binaries are looked for under `root`."""
    if not is_core(path):
        return open_snapshot(path)
    # Snapshots are read on any system, and this loads only on Linux.
    from leakhunt.capture.copy.core import read_core

    return read_core(path, root, with_values=with_values, with_buffers=with_buffers)


def process_in(path: Path, root: Path = OWN_ROOT) -> Process:
    if not is_core(path):
        return open_process(path)
    from leakhunt.capture.copy.core import process_in_core

    return process_in_core(path, root)
