"""Takes a hunt's snapshots, and hands them to the diagnosis."""

import itertools
import random
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from leakhunt import units
from leakhunt.capture.attach import capture
from leakhunt.capture.clone.headroom import volunteer_for_oom_killer
from leakhunt.capture.discovery import wait_for_python
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.launching import LaunchedProgram
from leakhunt.capture.linux.processes import Family
from leakhunt.diagnose.kinds.survey import fastest_growing
from leakhunt.diagnose.verdict import Diagnosis, Investigation
from leakhunt.errors import LeakhuntError, NotPython, ProcessGone
from leakhunt.files import require_writable
from leakhunt.heap import file
from leakhunt.hunt.saved import SUFFIX
from leakhunt.report.progress import Progress

# A wait is up to this share longer or shorter than --every.
JITTER = 0.45
# How long a program that leakhunt starts gets for its imports, before the first snapshot.
START_UP_SECONDS = 1.0
ENDLESS = 0
GROWERS_SHOWN = 3


@dataclass(frozen=True)
class HuntOptions:
    rounds: int
    every: float
    save: Path | None
    with_values: bool

    def __post_init__(self) -> None:
        if not self.save:
            return
        try:
            self.save.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise LeakhuntError(f"Cannot make {self.save}: {error.strerror}.", "Give --save another folder.") from error
        require_writable(self.save / f"*{SUFFIX}")

    def waits(self) -> Iterator[float]:
        """They differ, so that a batch cannot seem to grow by being seen a little later in its cycle each time."""
        count = 4 if self.rounds == ENDLESS else self.rounds - 1
        spread = [self.every * (1 + JITTER * (2 * index + 1 - count) / max(count - 1, 1)) for index in range(count)]
        yield from random.sample(spread, count)
        while self.rounds == ENDLESS:
            yield from random.sample(spread, count)


class Hunt:
    def __init__(self, family: Family, settings: HuntOptions, program: LaunchedProgram | None = None) -> None:
        self._family, self._settings, self._program = family, settings, program
        self._investigation = Investigation()
        self._progress = Progress(animated=not program)
        self._not_python: LeakhuntError = ProcessGone(family.root)

    def run(self) -> Diagnosis:
        volunteer_for_oom_killer()
        investigation = self._investigation
        with self._progress:
            try:
                self._take_rounds()
            except KeyboardInterrupt:
                if not investigation.histories:
                    raise
                investigation.notes += [] if self._settings.rounds == ENDLESS else ["The hunt was interrupted."]
            if not investigation.histories and (investigation.failures or not self._program):
                raise next(iter(investigation.failures.values()), self._not_python)
            self._progress.doing("Looking for what grew")
            return investigation.conclude(still_running=self._family.running())

    def _take_rounds(self) -> None:
        settings, family = self._settings, self._family
        first_wait = min(settings.every, START_UP_SECONDS) if self._program else 0
        began = time.monotonic()
        for number, wait in enumerate(itertools.chain([first_wait], settings.waits()), 1):
            title = f"Round {number}" + ("" if settings.rounds == ENDLESS else f" of {settings.rounds}")
            self._progress.doing(f"Waiting for {title.lower()}")
            # However long a round took, the target gets a rest.
            family.wait(max(began + wait - time.monotonic(), wait / 2))
            if self._program and number == 1:
                wait_for_python(family)
            began = time.monotonic()
            if not (running := family.running()):
                self._investigation.notes.append(self._describe_end(number - 1))
                return
            self._progress.doing(title)
            names = {pid: _name_of(pid) for pid in running}
            for pid in running:
                self._look_at(pid, names[pid], number, title)
            if not (self._investigation.histories or self._program):
                return
            self._investigation.forget_ended(running)

    def _look_at(self, pid: int, name: str | None, number: int, title: str) -> None:
        settings = self._settings
        with ExitStack() as stack:
            try:
                is_last = number == settings.rounds
                taken = stack.enter_context(capture(pid, with_values=settings.with_values, for_experiments=is_last))
            except (NotPython, ProcessGone) as error:
                self._not_python = error if pid == self._family.root else self._not_python
                # It is too late to see whether it was Python, but a forked worker has its master's name.
                if name in {history.censuses[-1].process.name for history in self._investigation.histories.values()}:
                    self._investigation.missed.add(pid)
                return
            except LeakhuntError as error:
                self._investigation.failures[pid] = error
                if self._investigation.histories:
                    self._progress.done(f"{title}: {error.problem}")
                return
            taken.snapshot.process = replace(taken.snapshot.process, hunted_with=self._family.root)
            history = self._investigation.add(taken.snapshot, taken.experiments)
        if settings.save:
            stamp = time.strftime("%Y%m%dT%H%M%S", time.localtime(taken.snapshot.process.taken))
            file.save(taken.snapshot, settings.save / f"{pid}-{stamp}-{number:03}{SUFFIX}")
        growers = fastest_growing(history, GROWERS_SHOWN) if settings.rounds == ENDLESS else None
        self._progress.round_done(title, history.censuses, growers)

    def _describe_end(self, rounds: int) -> str:
        after = f"after {units.counted(rounds, 'round')}"
        if not self._program:
            return f"Process {self._family.root} ended {after}."
        advice = " For a short program, try --every 200ms." if rounds < 3 and self._settings.every > 0.2 else ""
        return f"The program {self._program.describe_end()} {after}.{advice}"


def _name_of(pid: int) -> str | None:
    with suppress(OSError):
        return procfs.status(pid)["Name"]
    return None
