"""Takes a hunt's snapshots, or loads them, and hands them to the diagnosis."""

import random
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from leakhunt import units
from leakhunt.capture.attach import capture
from leakhunt.capture.headroom import volunteer_for_oom_killer
from leakhunt.capture.processes import Family
from leakhunt.capture.program import Program
from leakhunt.capture.sources import quote_line
from leakhunt.diagnose.verdict import Diagnosis, Investigation
from leakhunt.errors import LeakhuntError, NotPython, ProcessGone
from leakhunt.heap import file
from leakhunt.report.findings import print_diagnosis
from leakhunt.report.progress import Progress

EXIT_STATUS = {"clean": 0, "waste": 0, "leak": 1, "inconclusive": 3}
SUFFIX = ".leakhunt"
JITTER = 0.45
START_UP_SECONDS = 1.0


@dataclass(frozen=True)
class Settings:
    rounds: int
    every: float
    save: Path | None
    with_values: bool

    def __post_init__(self) -> None:
        try:
            if self.save:
                self.save.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise LeakhuntError(f"Cannot make {self.save}: {error.strerror}.", "Give --save another folder.") from error

    def waits(self) -> list[float]:
        """They differ, so that a batch cannot seem to grow by being seen a little later in its cycle each time."""
        count = self.rounds - 1
        spread = [self.every * (1 + JITTER * (2 * index + 1 - count) / max(count - 1, 1)) for index in range(count)]
        return random.sample(spread, count)


def hunt_in(family: Family, settings: Settings, program: Program | None = None) -> Diagnosis:
    volunteer_for_oom_killer()
    investigation = Investigation()
    first_wait = min(settings.every, START_UP_SECONDS) if program else 0
    with Progress(animated=not program) as progress:
        try:
            due = time.monotonic()
            for number, wait in enumerate([first_wait, *settings.waits()], 1):
                progress.doing(f"Waiting for round {number} of {settings.rounds}")
                # However long a round took, the target gets a rest.
                family.wait(max(due + wait - time.monotonic(), wait / 2))
                if program and number == 1:
                    family.wait_for_python()
                due = time.monotonic()
                progress.doing(f"Round {number} of {settings.rounds}")
                if not _take_round(
                    family, settings, number, investigation, progress, must_succeed=number == 1 and not program
                ):
                    investigation.notes.append(_describe_end(family.root, program, number - 1))
                    break
        except KeyboardInterrupt:
            if not investigation.histories:
                raise
            investigation.notes.append("The hunt was interrupted.")
        if not investigation.histories and investigation.failures:
            raise next(iter(investigation.failures.values()))
        progress.doing("Looking for what grew")
        return investigation.conclude(still_running=family.running())


def _take_round(
    family: Family,
    settings: Settings,
    number: int,
    investigation: Investigation,
    progress: Progress,
    must_succeed: bool,
) -> bool:
    """Returns False if there is no process left to look at."""
    members = family.running()
    skipped: LeakhuntError = ProcessGone(family.root)
    for pid in members:
        with ExitStack() as stack:
            try:
                taken = stack.enter_context(
                    capture(pid, with_values=settings.with_values, for_experiments=number == settings.rounds)
                )
            except (NotPython, ProcessGone) as error:
                skipped = error if pid == family.root else skipped
                continue
            except LeakhuntError as error:
                investigation.failures[pid] = error
                progress.done(f"Round {number}, process {pid}: {error.problem}")
                continue
            investigation.add(taken.snapshot, taken.laboratory)
        process = taken.snapshot.process
        if settings.save:
            stamp = time.strftime("%Y%m%dT%H%M%S", time.localtime(process.taken))
            file.save(taken.snapshot, settings.save / f"{pid}-{stamp}-{number:03}{SUFFIX}")
        progress.done(
            f"Round {number} of {settings.rounds}, process {pid}: {taken.snapshot.object_count:,} objects,"
            f" RSS {units.size(process.rss)}, paused {process.pause_ms:.0f} ms"
        )
    if must_succeed and not investigation.histories:
        raise next(iter(investigation.failures.values()), skipped)
    return bool(members)


def _describe_end(pid: int, program: Program | None, rounds: int) -> str:
    after = f"after {units.counted(rounds, 'round')}"
    if not program:
        return f"Process {pid} ended {after}."
    return f"The program {program.describe_end()} {after}. For a short program, try --every 200ms."


def diagnose_files(paths: Iterable[Path]) -> Diagnosis:
    files = []
    for path in paths:
        found = sorted(path.glob(f"*{SUFFIX}")) if path.is_dir() else [path]
        if not found:
            raise LeakhuntError(f"{path} has no {SUFFIX} files in it.", "Name the snapshot files themselves.")
        files += found
    # The same snapshot given twice counts once.
    by_process = {file.load_process(path): path for path in files}
    investigation = Investigation()
    with Progress() as progress:
        for process in sorted(by_process, key=lambda process: process.uptime):
            progress.doing(f"Reading {by_process[process]}")
            investigation.add(file.load(by_process[process]))
        return investigation.conclude()


def conclude(diagnosis: Diagnosis, as_json: bool) -> NoReturn:
    for finding in diagnosis.findings:
        if finding.source:
            finding.source_text = quote_line(diagnosis.process(finding.pid), *finding.source)
    print_diagnosis(diagnosis, as_json)
    sys.exit(EXIT_STATUS[diagnosis.verdict])
