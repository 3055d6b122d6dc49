"""Where a check's reports and baseline go: to a file that is replaced, or to a stream that is added to."""

import errno
import os
from pathlib import Path

from leakhunt.files import explaining_failures, replacing, require_writable


def prepare(path: Path) -> None:
    """Makes its folder, and fails before the checks rather than after them if it cannot be written."""
    with explaining_failures(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            raise OSError(errno.EISDIR, "it is a folder")
        # A read-only file could still be replaced, but its owner does not want that.
        if path.exists() and not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, "permission denied")
        if not (_is_stream(path) and path.exists()):
            require_writable(_behind_links(path))


def write(path: Path, text: str) -> None:
    with explaining_failures(path):
        opened = path.open("ab") if _is_stream(path) else replacing(_behind_links(path), keeps_mode=True)
        with opened as file:
            file.write(text.encode())


def _is_stream(path: Path) -> bool:
    """Whether it is a device, a pipe, or the summary that the commands of a GitHub step share."""
    return (path.exists() and not path.is_file()) or str(path) == os.environ.get("GITHUB_STEP_SUMMARY")


def _behind_links(path: Path) -> Path:
    """Unlike Path.resolve(), this leaves a loop of links to fail as an OSError when the path is used."""
    return Path(os.path.realpath(path))
