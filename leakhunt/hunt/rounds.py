"""Takes a hunt's snapshots, and hands them to the diagnosis."""

import gc
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from leakhunt import units
from leakhunt.capture.attach import capture
from leakhunt.capture.discovery import wait_for_python
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.launching import LaunchedProgram
from leakhunt.capture.linux.memory_limits import volunteer_for_oom_killer
from leakhunt.capture.linux.own_memory import return_free_pages, return_large_blocks_when_freed
from leakhunt.capture.linux.processes import Family
from leakhunt.capture.linux.sharing import family_memory
from leakhunt.capture.methods import MAX_PAUSE_SECONDS, Method
from leakhunt.capture.watch.sampler import Sampler
from leakhunt.capture.watch.start_up import wait_for_imports
from leakhunt.capture.watch.watchpoints import Watchpoints
from leakhunt.diagnose.kinds.survey import fastest_growing
from leakhunt.diagnose.verdict import ENOUGH_SNAPSHOTS, Diagnosis, Investigation
from leakhunt.errors import LeakhuntError, NotPython, NotStarted, ProcessGone
from leakhunt.files import make_folder, require_writable
from leakhunt.heap import file
from leakhunt.heap.snapshot import Process
from leakhunt.hunt.defaults import DEFAULT_EVERY, DEFAULT_LENGTH
from leakhunt.hunt.installed import notes_on_app, record_app, record_packages
from leakhunt.hunt.pacing import Pace
from leakhunt.hunt.saved import SUFFIX
from leakhunt.hunt.schedule import ENDLESS, FIRST_WAITS, Round, counted_rounds, rest_after, timed_rounds
from leakhunt.hunt.watching import Watching
from leakhunt.report.progress import Progress

# A program that leakhunt starts is done with its imports when it has had no new module for this long.
START_UP_SECONDS = 1.0
# Samples are summed up in this many slots for each `--every`, which gives 48 by the time that a hunt can first end.
SLOTS = 12
GROWERS_SHOWN = 3


@dataclass(frozen=True)
class HuntOptions:
    rounds: int | None  # None for a timed hunt
    seconds: float | None  # `--for`, if it was given
    every: float
    ignored: tuple[str, ...]
    save: Path | None
    with_values: bool
    app: tuple[str, ...]
    may_watch: bool
    method: Method = "auto"
    max_pause: float = MAX_PAUSE_SECONDS

    def __post_init__(self) -> None:
        if self.save:
            make_folder(self.save)
            require_writable(self.save / f"*{SUFFIX}")

    @property
    def planned_seconds(self) -> float:
        return self.seconds or DEFAULT_LENGTH * self.every if self.rounds is None else 0.0


class Hunt:
    def __init__(self, family: Family, options: HuntOptions, program: LaunchedProgram | None = None) -> None:
        self._family, self._options, self._program = family, options, program
        self._progress = Progress(animated=not program)
        self._sampler = Sampler(min(options.every, (options.seconds or math.inf) / FIRST_WAITS) / SLOTS)
        self._investigation = Investigation(ignored=options.ignored, peaks=self._sampler.peaks)
        self._watchpoints = Watchpoints()
        self._watching = Watching(self._watchpoints, self._investigation.is_ignored)
        self._not_python: LeakhuntError = ProcessGone(family.root)
        self._other_programs: set[int] = set()
        self._rests: dict[int, float] = {}
        self._has_announced = False

    def run(self) -> Diagnosis:
        volunteer_for_oom_killer()
        return_large_blocks_when_freed()
        gc.freeze()  # each snapshot is preceded by a collection, which need not look at the modules
        investigation = self._investigation
        with self._progress:
            try:
                with self._sampler, self._watchpoints:
                    self._take_rounds()
            except KeyboardInterrupt:
                if not investigation.histories:
                    raise
                if self._options.rounds != ENDLESS:
                    investigation.notes.append("The hunt was interrupted.")
            if not investigation.histories and (investigation.failures or not self._program):
                raise next(iter(investigation.failures.values()), self._not_python)
            self._progress.doing("Looking for what grew")
            diagnosis = investigation.conclude(still_running=self._family.running())
            notes = [*self._watching.notes(diagnosis), *notes_on_app(diagnosis, self._options.app)]
            return replace(diagnosis, notes=diagnosis.notes + notes)

    def _rounds(self) -> Iterator[Round]:
        options, family = self._options, self._family
        if self._program:
            self._progress.doing("Waiting for the program to start")
            wait_for_python(family)
            wait_for_imports(family, min(options.every, START_UP_SECONDS), at_most=DEFAULT_LENGTH * options.every / 3)
        if options.rounds is not None:
            return counted_rounds(family, options.rounds, options.every, self._rests)

        def usual(seconds: float) -> Iterator[Round]:
            self._sampler.sharing = 1
            return timed_rounds(family, seconds, options.every, self._sampler.has_moved, self._rests)

        # Whoever gives --for, or a shorter --every, has said how much of a hurry they are in.
        if options.seconds is not None or options.every < DEFAULT_EVERY:
            return usual(options.planned_seconds)
        return Pace(family, self._latest, self._begin_resting).rounds(usual, options.every, self._rests)

    def _latest(self) -> list[Process]:
        return [history.process for history in self._investigation.histories.values()]

    def _begin_resting(self, sentence: str) -> None:
        self._sampler.sharing = len(self._latest())
        self._progress.done(sentence)

    def _take_rounds(self) -> None:
        number = 0
        for number, due in enumerate(self._rounds(), 1):
            self._progress.doing(due.title)
            names = {pid: _name_of(pid) for pid in due.pids}
            room = self._room_for_heaps()
            for pid in due.pids:
                if pid not in self._other_programs:
                    self._investigation.make_room(pid, room)
                    return_free_pages()
                self._look_at(pid, names[pid], number, due)
            if not (self._investigation.histories or self._program):
                return
            self._investigation.forget_ended(running := self._family.running())
            if number == self._options.rounds or (due.may_be_last and self._is_decided(running)):
                return
            self._watch(running, may_end_at_third=self._options.rounds == ENOUGH_SNAPSHOTS or due.planned_seconds > 0)
            self._progress.doing(f"Waiting for round {number + 1}")
        if not self._family.running():
            self._investigation.notes.append(self._describe_end(number))

    def _room_for_heaps(self) -> float:
        """As much as the processes have, with shared pages counted once. The rest of a hunt takes half as much."""
        members = self._family.members()
        # That figure takes a walk of their page tables, and lacks those that cannot be read.
        together = family_memory(members).rss if len(members) > 1 else 0
        return max([together, *(each.rss for each in self._latest())])

    def _watch(self, running: list[int], may_end_at_third: bool) -> None:
        self._watchpoints.forget_ended(running)
        # Two snapshots show much that is no leak, but a hunt that ends at the third has no later chance.
        least = ENOUGH_SNAPSHOTS - may_end_at_third
        histories = [each for each in self._investigation.histories.values() if len(each.censuses) >= least]
        if self._options.may_watch:
            self._watching.resume(each for each in histories if each.pid in running)

    def _is_decided(self, running: list[int]) -> bool:
        """Given `--for`, only a leak ends a hunt early."""
        if self._investigation.needs_more_time():
            return False
        diagnosis = self._investigation.conclude(running)
        if not diagnosis.is_settled or (diagnosis.verdict != "leak" and self._options.seconds is not None):
            return False
        return not (self._options.may_watch and self._watching.wants_another_round(diagnosis))

    def _look_at(self, pid: int, name: str | None, number: int, due: Round) -> None:
        options = self._options
        self._watchpoints.stop(pid)
        with self._sampler.capturing(pid), ExitStack() as stack:
            try:
                taken = stack.enter_context(
                    capture(
                        pid,
                        with_values=options.with_values,
                        for_experiments=due.may_be_last,
                        method=options.method,
                        max_pause=options.max_pause,
                        announce=self._announce,
                    )
                )
            except (NotPython, ProcessGone) as error:
                self._pass_over(pid, name, error)
                return
            except LeakhuntError as error:
                self._investigation.failures[pid] = error
                if self._investigation.histories:
                    self._progress.done(f"{due.title}: {error.problem}")
                return
            snapshot = taken.snapshot
            self._rests[pid] = rest_after(snapshot.process)
            planned = due.planned_seconds or options.planned_seconds
            snapshot.process = replace(snapshot.process, hunted_with=self._family.root, planned_seconds=planned)
            record_app(snapshot, options.app, self._investigation.history_of(snapshot.process))
            self._sampler.fill_in(snapshot)
            self._watchpoints.fill_in(snapshot)
            history = self._investigation.add(snapshot, taken.experiments)
        self._sampler.follow(history.heap)
        if options.save:
            record_packages(snapshot)
            stamp = time.strftime("%Y%m%dT%H%M%S", time.localtime(snapshot.process.taken))
            file.save(snapshot, options.save / f"{pid}-{stamp}-{number:03}{SUFFIX}")
        shows_suspects = options.rounds == ENDLESS or (
            options.rounds is None and len(history.censuses) >= ENOUGH_SNAPSHOTS
        )
        self._progress.round_done(
            due.title, history.censuses, fastest_growing(history, GROWERS_SHOWN) if shows_suspects else None
        )

    def _pass_over(self, pid: int, name: str | None, error: LeakhuntError) -> None:
        """Notes a worker that was missed. A launcher such as PyInstaller's has a worker's name, but is none."""
        if pid == self._family.root:
            self._not_python = error
        if not isinstance(error, (NotStarted, ProcessGone)):
            self._other_programs.add(pid)
        # It is too late to see whether it was Python, but a forked worker has its master's name.
        workers = {history.process.name for history in self._investigation.histories.values()}
        if name in workers and pid not in self._other_programs:
            self._investigation.missed.add(pid)

    def _announce(self, sentence: str) -> None:
        """Only before the first long copy."""
        if not self._has_announced:
            self._has_announced = True
            self._progress.done(sentence)

    def _describe_end(self, rounds: int) -> str:
        after = f"after {units.counted(rounds, 'round')}"
        if not self._program:
            return f"Process {self._family.root} ended {after}."
        advice = " For a short program, try --every 200ms." if rounds < 3 and self._options.every > 0.2 else ""
        return f"The program {self._program.describe_end()} {after}.{advice}"


def _name_of(pid: int) -> str | None:
    with suppress(OSError):
        return procfs.status(pid)["Name"]
    return None
