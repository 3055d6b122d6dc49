"""Reads a source file of the target's."""

import io
import os
import tokenize
from dataclasses import replace
from typing import BinaryIO

from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.target_files import FileView, view_of, within_root
from leakhunt.heap.snapshot import Process

FILE_LIMIT = 10_000_000
CLOCK_SLACK_SECONDS = 1


def read_source(process: Process, filename: str) -> str | None:
    """None if the file has changed since the process began, or is one that the process itself could not read."""
    began = process.taken - process.uptime + process.started + CLOCK_SLACK_SECONDS
    try:
        with _open_source(process, filename, began) as file:
            about = os.fstat(file.fileno())
            # A rollback may keep the old mtime, but nothing sets the ctime back.
            if max(about.st_mtime, about.st_ctime) > began or about.st_size >= FILE_LIMIT:
                return None
            source = io.BytesIO(file.read(about.st_size))
        encoding, _ = tokenize.detect_encoding(source.readline)
        source.seek(0)
        return io.TextIOWrapper(source, encoding).read()
    except (OSError, ValueError, SyntaxError, LookupError):
        return None


def _open_source(process: Process, filename: str, began: float) -> BinaryIO:
    view, folder = files_of(process)
    return replace(view, links_made_before=began).open(os.path.join(folder, filename), ".py")


def files_of(process: Process) -> tuple[FileView, str]:
    """With its working folder. If it has ended, its files are in sight only if it saw the same ones as leakhunt."""
    if _is_live(process):
        return view_of(process.pid), within_root(process.pid, os.readlink(f"/proc/{process.pid}/cwd"))
    if process.local_user is None or not hasattr(os, "O_PATH"):
        raise FileNotFoundError("its files are out of sight")
    return FileView("/", process.local_user, reads_anything=process.local_user == os.geteuid()), os.getcwd()


def _is_live(process: Process) -> bool:
    try:
        is_same = process.boot == procfs.boot_id() and procfs.start_time(process.pid) == process.started
    except OSError:
        return False
    return is_same and procfs.is_running(process.pid)
