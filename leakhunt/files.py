"""Writing files: whole or not at all, and readable by their owner only."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from leakhunt.errors import LeakhuntError


def check_writable(path: Path) -> None:
    """For use before the work whose result goes there."""
    if not path.parent.is_dir():
        raise LeakhuntError(f"There is no folder {path.parent}.", "Create it, or choose another place.")
    if not os.access(path.parent, os.W_OK):
        raise LeakhuntError(f"The folder of {path} is not writable.", "Choose another place.")
    # Renaming onto a device such as /dev/null would replace the device.
    if path.exists() and not path.is_file():
        raise LeakhuntError(f"{path} is not a regular file.", "Give the name of a file to write.")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """What is written takes the file's place in one step, unless the block fails."""
    check_writable(path)
    try:
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".leakhunt-")
        try:
            with open(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)
    except OSError as error:
        raise LeakhuntError(f"Cannot write {path}: {error.strerror}.", "Choose another place for it.") from error
