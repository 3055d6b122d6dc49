"""Writing files: whole or not at all, and by default readable by their owner only."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from leakhunt.errors import LeakhuntError

DRAFT_PREFIX = ".leakhunt-"


def make_folder(path: Path) -> None:
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise LeakhuntError(f"Cannot make {path}: {error.strerror}.", "Give --save another folder.") from error


def require_writable(path: Path) -> None:
    """For use before the work whose result goes there."""
    with explaining_failures(path):
        if not path.parent.is_dir():
            raise LeakhuntError(f"There is no folder {path.parent}.", "Create it, or choose another place.")
        # Unlike exists(), stat() fails for a name that is too long. Renaming onto /dev/null would replace the device.
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(path.stat().st_mode):
                raise LeakhuntError(f"{path} is not a regular file.", "Give the name of a file to write.")
        # Only trying tells: the permissions say that root may write in /proc.
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=DRAFT_PREFIX):
            pass


@contextmanager
def replacing(path: Path, keeps_mode: bool = False) -> Iterator[IO[bytes]]:
    """What is written takes the file's place in one step, unless the block fails."""
    require_writable(path)
    with explaining_failures(path):
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=DRAFT_PREFIX)
        try:
            with open(descriptor, "wb") as file:
                if keeps_mode and path.exists():
                    os.chmod(draft, stat.S_IMODE(path.stat().st_mode))
                yield file
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)


@contextmanager
def explaining_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LeakhuntError(f"Cannot write {path}: {error.strerror}.", "Choose another place for it.") from error
