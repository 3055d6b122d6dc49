"""Quotes the one line of source that a finding blames."""

import os
import stat
import tokenize
from itertools import islice
from pathlib import Path

from leakhunt.capture import procfs
from leakhunt.heap.snapshot import Process

FILE_LIMIT = 10_000_000
LINE_LIMIT = 200
CLOCK_SLACK_SECONDS = 1


def quote_line(process: Process, filename: str, line: int) -> str | None:
    """None unless the file is sure to be the one that the process runs, and one that the process itself could read.

    The name comes from the target, which must not get a more privileged leakhunt to print other files.
    """
    try:
        is_live = process.boot == procfs.boot_id() and procfs.start_time(process.pid) == process.started
    except OSError:
        is_live = False
    try:
        path = (
            Path(f"/proc/{process.pid}", "root" if os.path.isabs(filename) else "cwd", filename.lstrip("/"))
            if is_live
            else Path(filename)
        )
        about = path.stat()
        owner = int(procfs.status(process.pid)["Uid"].split()[1]) if is_live else os.geteuid()
        may_read = owner in (0, about.st_uid) or about.st_mode & stat.S_IROTH
        is_source = stat.S_ISREG(about.st_mode) and path.resolve().suffix == ".py" and about.st_size < FILE_LIMIT
        is_unchanged = about.st_mtime <= process.taken - process.uptime + process.started + CLOCK_SLACK_SECONDS
        if not (may_read and is_source and is_unchanged and line > 0):
            return None
        with tokenize.open(path) as source:
            return next(islice(source, line - 1, None), "").strip()[:LINE_LIMIT] or None
    except (OSError, ValueError, SyntaxError):
        return None
