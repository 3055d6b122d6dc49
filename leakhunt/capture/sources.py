"""Quotes the one line of source that a finding blames."""

import io
import os
import tokenize
from itertools import islice
from typing import BinaryIO

from leakhunt.capture import procfs
from leakhunt.capture.rooted import View, view_of, within_root
from leakhunt.heap.snapshot import Process

FILE_LIMIT = 10_000_000
LINE_LIMIT = 200
CLOCK_SLACK_SECONDS = 1


def quote_line(process: Process, filename: str, line: int) -> str | None:
    """None unless the file is sure to be the one that the process runs, and one that the process itself could read."""
    try:
        with _open_source(process, filename) as file:
            about = os.fstat(file.fileno())
            is_unchanged = about.st_mtime <= process.taken - process.uptime + process.started + CLOCK_SLACK_SECONDS
            if not (is_unchanged and about.st_size < FILE_LIMIT and line > 0):
                return None
            source = io.BytesIO(file.read(about.st_size))
        encoding, _ = tokenize.detect_encoding(source.readline)
        source.seek(0)
        return next(islice(io.TextIOWrapper(source, encoding), line - 1, None), "").strip()[:LINE_LIMIT] or None
    except (OSError, ValueError, SyntaxError, LookupError):
        return None


def _open_source(process: Process, filename: str) -> BinaryIO:
    if _is_live(process):
        view, folder = view_of(process.pid), within_root(process.pid, os.readlink(f"/proc/{process.pid}/cwd"))
    elif process.local_user is not None and hasattr(os, "O_PATH"):
        is_us = process.local_user == os.geteuid()
        view, folder = View("/", process.local_user, reads_anything=is_us), os.getcwd()
    else:
        raise FileNotFoundError("its files are out of sight")
    return view.open(os.path.join(folder, filename), ".py")


def _is_live(process: Process) -> bool:
    try:
        is_same = process.boot == procfs.boot_id() and procfs.start_time(process.pid) == process.started
    except OSError:
        return False
    return is_same and procfs.is_running(process.pid)
