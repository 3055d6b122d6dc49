"""Diagnoses snapshots that were saved, as `leakhunt report` does."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from leakhunt.capture.files import OWN_ROOT, process_in, snapshot_in
from leakhunt.diagnose.verdict import Diagnosis, Investigation
from leakhunt.errors import LeakhuntError
from leakhunt.heap.snapshot import Process
from leakhunt.hunt.installed import notes_on_app, record_app
from leakhunt.report.progress import Progress

SUFFIX = ".leakhunt"


def diagnose_files(
    paths: Iterable[Path], ignored: tuple[str, ...] = (), app: tuple[str, ...] = (), root: Path = OWN_ROOT
) -> Diagnosis:
    files = []
    for path in paths:
        found = sorted(path.glob(f"*{SUFFIX}")) if path.is_dir() else [path]
        if not found:
            raise LeakhuntError(f"{path} has no {SUFFIX} files in it.", "Name the snapshot files themselves.")
        files += found
    # The same snapshot given twice counts once.
    by_process = {process_in(path, root): path for path in files}
    _require_one_subject(by_process)
    investigation = Investigation(ignored=ignored)
    # The files do not say what forked workers shared, but together they had at least as much as the largest.
    room = max(process.rss for process in by_process)
    with Progress() as progress:
        for process in sorted(by_process, key=lambda process: process.uptime):
            progress.doing(f"Reading {by_process[process]}")
            investigation.make_room(process.pid, room)
            snapshot = snapshot_in(by_process[process], root)
            if app or not process.app:
                record_app(snapshot, app, investigation.history_of(process))
            investigation.add(snapshot)
        diagnosis = investigation.conclude(_still_running(list(by_process)))
        return replace(diagnosis, notes=diagnosis.notes + notes_on_app(diagnosis, app))


def _still_running(processes: list[Process]) -> set[int] | None:
    """A hunt's last round has every process that was left, so one that is missing from its last quarter had ended."""
    if not processes[0].hunted_with:
        return None
    first, last = min(each.uptime for each in processes), max(each.uptime for each in processes)
    return {each.pid for each in processes if each.uptime >= last - (last - first) / 4}


def _require_one_subject(files: dict[Process, Path]) -> None:
    """They must be of one process, or of those that one hunt covered."""
    processes = {process.identity: (process, path) for process, path in files.items()}
    hunts = {(process.boot, process.hunted_with) for process in files}
    if len(processes) > 1 and (len(hunts) > 1 or not next(iter(files)).hunted_with):
        (first, first_path), (second, second_path), *_ = processes.values()
        raise LeakhuntError(
            f"These snapshots are of different processes: {first_path} is of {first.pid},"
            f" and {second_path} of {second.pid}.",
            "Give those of one process, or of one hunt. A process that was restarted is another process.",
        )
