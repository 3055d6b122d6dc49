"""Opens a snapshot file: leakhunt's own, or another runtime's dump that a plugin can read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from leakhunt.errors import LeakhuntError
from leakhunt.heap import file
from leakhunt.heap.snapshot import Process, Snapshot
from leakhunt.plugins import provided

HEAD_SIZE = 4096
ZIP_MAGIC = b"PK"


@dataclass(frozen=True)
class Reader:
    """An item of the entry point leakhunt.readers. For a damaged file, its functions raise ValueError."""

    format: str  # for errors, with its article
    recognises: Callable[[bytes], bool]  # given the start of a file
    process: Callable[[Path], Process]  # without reading the heap
    snapshot: Callable[[Path], Snapshot]


OWN = Reader("a leakhunt snapshot", lambda head: head.startswith(ZIP_MAGIC), file.load_process, file.load)


def open_snapshot(path: Path) -> Snapshot:
    with _reading(path) as reader:
        return reader.snapshot(path)


def open_process(path: Path) -> Process:
    """Whose snapshot this is, and of when."""
    with _reading(path) as reader:
        return reader.process(path)


@contextmanager
def _reading(path: Path) -> Iterator[Reader]:
    reader = OWN
    try:
        with path.open("rb") as opened:
            head = opened.read(HEAD_SIZE)
        if not OWN.recognises(head):
            reader = next((each for each in provided("leakhunt.readers") if each.recognises(head)), OWN)
        yield reader
    except OSError as error:
        raise LeakhuntError(
            f"Cannot read {path}: {error.strerror}.", "Check the name, and who may read the file."
        ) from error
    except ValueError as error:
        raise LeakhuntError(
            f"{path} starts like {reader.format}, but {error}.", "Copy it again, or make a new one and let it finish."
        ) from error
