"""The job of `peak`: waits, follows the climb, and keeps the highest snapshot."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leakhunt import units
from leakhunt.capture.discovery import require_python, wait_for_python
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.launching import LaunchedProgram
from leakhunt.capture.linux.memory_limits import volunteer_for_oom_killer
from leakhunt.capture.linux.processes import Family
from leakhunt.errors import LeakhuntError, NotPython, ProcessGone
from leakhunt.explain.peak import Peak
from leakhunt.heap import file
from leakhunt.heap.snapshot import Snapshot
from leakhunt.hunt.peak.climb import Climb
from leakhunt.hunt.peak.heights import Heights
from leakhunt.hunt.peak.threshold import Above, Limits
from leakhunt.report.progress import Progress

# While it waits, it looks again before a process that allocates this many bytes a second could reach the threshold,
FASTEST_RATE = 2e9
# but within these bounds, in seconds. At the first, looking takes a few thousandths of a core.
SHORTEST_WAIT, LONGEST_WAIT = 0.05, 1.0
# Above the threshold, a process that has had no new height for so long is leaking slowly, or has levelled off.
LEVEL_SECONDS = 10.0


@dataclass(frozen=True)
class PeakOptions:
    above: Above | None
    seconds: float | None
    save: Path | None  # a file
    how: dict[str, Any]  # the options of `capture`


class PeakWatch:
    def __init__(self, family: Family, options: PeakOptions, program: LaunchedProgram | None = None) -> None:
        self._family, self._options, self._program = family, options, program
        self._progress = Progress(animated=not program)
        self._heights = Heights(family, is_new=bool(program))
        with procfs.explaining_failures(family.root):
            self._limits = Limits(family.root)
        is_eager = bool(options.save or options.above)
        self._climb = Climb(self._limits, self._keep, is_eager, announce=self._announce, **options.how)
        self._deadline = time.monotonic() + (options.seconds or float("inf"))
        self._highest: Snapshot | None = None
        self._saved: Path | None = None
        self._has_announced = False
        self._notes: list[str] = []

    def run(self) -> Peak:
        volunteer_for_oom_killer()
        (wait_for_python if self._program else require_python)(self._family)
        with self._progress:
            with self._ending_on_signals():
                self._watch()
            self._progress.doing("Reading the highest snapshot")
            self._climb.finish()
        if not self._is_running():
            ending = (
                f"The program {self._program.describe_end()}."
                if self._program
                else f"Process {self._family.root} has ended."
            )
            self._notes.append(ending)
        heights, climb = self._heights, self._climb
        if not self._highest:
            raise self._nothing_taken()
        if climb.refusal and not isinstance(climb.refusal, ProcessGone):
            self._notes.append(f"A higher snapshot could not be taken. {climb.refusal}")
        return Peak(
            snapshot=self._highest,
            rss=max(heights.peak, self._highest.process.rss),
            pid=heights.peak_pid if heights.peak > self._highest.process.rss else self._highest.process.pid,
            earlier_rss=heights.earlier_peak,
            readings=heights.readings,
            instants=climb.instants,
            longest_pause_ms=climb.longest_pause_ms,
            saved=self._saved,
            notes=self._notes,
        )

    @contextmanager
    def _ending_on_signals(self) -> Iterator[None]:
        """An exception could land between two steps of the climb, and lose the instant that is held."""

        def end(*_: object) -> None:
            self._deadline = 0

        before = {number: signal.signal(number, end) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _watch(self) -> None:
        if above := self._options.above:
            self._wait_until_above(above)
        self._progress.doing("Following RSS. Ctrl-C reports on the highest so far.")
        while self._goes_on():
            self._climb.follow(self._heights.rss)
            if above and not self._program and self._is_over(above):
                return
            time.sleep(self._heights.rest)

    def _wait_until_above(self, above: Above) -> None:
        waiting = f"Waiting until {self._limits.describe(above)}."
        self._progress.done(waiting)
        self._progress.doing(waiting)
        has_spare = False
        while self._goes_on() and (gap := self._limits.gap_to(above, height := self._height())) > 0:
            last_chance = gap if has_spare else self._limits.gap_to_last_chance(height)
            if last_chance <= 0:
                has_spare = True
                self._progress.done("Taking a snapshot early, since one may not fit later where leakhunt runs.")
            self._climb.follow(self._heights.rss, may_take=last_chance <= 0)
            wait = min(max(min(gap, last_chance) / FASTEST_RATE, SHORTEST_WAIT), LONGEST_WAIT)
            time.sleep(max(wait, self._heights.rest))

    def _is_over(self, above: Above) -> bool:
        if self._climb.is_busy or not (self._highest or self._climb.refusal):
            return False
        is_level = time.monotonic() - self._climb.last_instant > LEVEL_SECONDS
        return is_level or self._limits.gap_to(above, self._height()) > 0

    def _goes_on(self) -> bool:
        self._heights.read()
        return self._is_running() and time.monotonic() < self._deadline

    def _is_running(self) -> bool:
        """A program has ended when its first process has, whatever that leaves behind."""
        return self._family.root in self._heights.rss if self._program else bool(self._heights.rss)

    def _height(self) -> int:
        return max(self._heights.rss.values())

    def _keep(self, snapshot: Snapshot) -> None:
        """It runs on the capture's thread. The file comes first, since the OOM killer may end leakhunt too."""
        saved = ""
        if path := self._options.save:
            try:
                file.save(snapshot, path)
                self._saved, saved = path, f", saved to {path}"
            except LeakhuntError as error:
                self._notes.append(f"The snapshot at {units.size(snapshot.process.rss)} was not saved. {error}")
        self._highest = snapshot
        self._progress.done(
            f"Process {snapshot.process.pid}: a snapshot at RSS {units.size(snapshot.process.rss)}{saved}"
        )

    def _announce(self, sentence: str) -> None:
        """Only before the first long copy."""
        if not self._has_announced:
            self._has_announced = True
            self._progress.done(sentence)

    def _nothing_taken(self) -> LeakhuntError:
        refusal, above = self._climb.refusal, self._options.above
        if refusal and not isinstance(refusal, (NotPython, ProcessGone)):
            return refusal
        problem = " ".join([f"No snapshot was taken. RSS reached {units.size(self._heights.peak)}.", *self._notes])
        if above:
            return LeakhuntError(problem, "Give a lower --above, or none.")
        return LeakhuntError(problem, "It must run CPython for long enough to be read, which is about 0.2 s.")
