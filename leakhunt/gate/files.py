"""Writes a check's reports and baseline."""

import os
import tempfile
from pathlib import Path

from leakhunt.errors import LeakhuntError


def prepare(path: Path) -> None:
    """Fails before the checks, rather than after them, if the file cannot be written."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(path, error.strerror) from error
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise _unwritable(path, "it is a folder" if path.is_dir() else "permission denied")


def write(path: Path, text: str) -> None:
    """Replaces a file in one step. A device, and the summary that a GitHub step's commands share, are added to."""
    try:
        if (path.exists() and not path.is_file()) or str(path) == os.environ.get("GITHUB_STEP_SUMMARY"):
            with path.open("a", encoding="utf-8") as shared:
                shared.write(text)
            return
        path = path.resolve()
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".leakhunt-") as scratch:
            draft = Path(scratch, "draft")
            draft.touch(path.stat().st_mode if path.exists() else 0o600)
            draft.write_text(text, "utf-8")
            draft.replace(path)
    except OSError as error:
        raise _unwritable(path, error.strerror) from error


def _unwritable(path: Path, why: str | None) -> LeakhuntError:
    return LeakhuntError(f"Cannot write {path}: {why}.", "Choose another place for it.")
