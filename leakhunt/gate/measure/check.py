"""Decides how often to run the code: until the counters show that it keeps nothing, or it is known what it keeps.

The steps go from cheap to costly. Single runs are read first (readings.py), and growth that is left is a `Doubt`.
Earlier checks may explain it (experience.py), and so may a survey of the live containers (survey.py). What then
outlasts the patience goes on to snapshots (examination.py). docs/pytest.md has the same steps for users.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from leakhunt.errors import LeakhuntError
from leakhunt.gate.measure.counters import (
    Counters,
    bytes_counted,
    only_new_objects_collected,
    open_files,
    undisturbed_seconds,
)
from leakhunt.gate.measure.doubt import MOST_RUNS_A_READING, Doubt, levels_off, patience
from leakhunt.gate.measure.experience import Experience
from leakhunt.gate.measure.isolation import isolated
from leakhunt.gate.measure.readings import (
    RAREST_LEAK_RUNS,
    WINDOWS,
    Readings,
    may_leak_every_second_run,
    show_no_steady_leak,
)
from leakhunt.gate.measure.runs import Runs
from leakhunt.gate.measure.tools import Runner
from leakhunt.gate.measure.tracing import Steps
from leakhunt.gate.results import Leak, Result, each_once

if TYPE_CHECKING:
    from leakhunt.gate.measure.examination import Examination

# The repeats for quick, moderate and slow code. Ten show a leak on one run in ten, and with thirty each of the three
# windows has it. Three are the fewest that give each window a run.
QUICK_REPEATS, MODERATE_REPEATS, SLOW_REPEATS = 30, 10, 3
# The most seconds that one check spends on those repeats. It is about what a user waits for without noticing.
SPARE_SECONDS = 0.5
# In bytes. Few healthy tests leave this much in their first repeat, so it always earns another run.
MOST_WARMING = 250_000
# A check may use this share of the time that is left for watching known holders, so that later checks have some too.
WATCHING_SHARE = 0.25


@dataclass
class Check:
    """The caller runs the code once for each of `steps()`, so it may be a function, a coroutine or a block."""

    subject: str
    repeats: int | None = None
    runner: Callable[[], Runner] = Runner  # it is slow, so it is called only if there is doubt
    experience: Experience = field(default_factory=Experience)
    # For one test of many: its share of the suite's spare time. Such a check ends as soon as there is no doubt.
    share_seconds: float | None = None
    html: Path | None = None  # where to write a report, for which snapshots are taken even without suspicion
    result: Result = field(init=False)
    allocated: int = 0  # bytes in use at the last reading before any snapshot

    def __post_init__(self) -> None:
        self._runs = Runs(self.experience.growers)
        self._suspects: frozenset[int] = frozenset()
        self._is_brief = False

    def run(self, function: Callable[[], object]) -> Result:
        with closing(self.steps()) as steps:
            for _ in steps:
                try:
                    function()
                except Exception:
                    if not self._runs.may_fail:
                        raise
        return self.result

    def steps(self) -> Steps:
        if self.repeats is not None and self.repeats < 1:
            raise LeakhuntError(f"repeats is {self.repeats}.", "Make it 1 or more.")
        self.experience.growers.forget_dropped()
        with only_new_objects_collected(), bytes_counted():
            doubt, losses = yield from self._look()
            # The first look ends as soon as a known leak's holder gets longer. If that then levels off, look again.
            if (yield from self._drops_a_known_leak()):
                doubt, losses = yield from self._look()
            leaks = (yield from self._known_leaks()) + losses
        self.result = Result(self.subject, "leak" if leaks else "clean", leaks=leaks)
        self.allocated = self._runs.allocated
        if doubt:
            yield from self._examine(doubt)
        elif self.html:
            examination = self._examination(self._repeats())
            yield from examination.steps()
            examination.write_page(self.html, self.result)
        self.result.runs = self._runs.count
        self.result.is_brief = self._is_brief or self._runs.count < RAREST_LEAK_RUNS

    def _look(self) -> Generator[None, None, tuple[Doubt | None, list[Leak]]]:
        """Tries each way to do without snapshots, cheapest first. Returns what doubt is left, and any known losses."""
        files = open_files()
        doubt = yield from self._doubt(files)
        if not (doubt and (yield from doubt.outlasts(0))):
            return None, []
        size = doubt.latest.kept_by_every_run
        if size and (losses := (yield from self.experience.recall_losses(self.subject, self._runs, size))) is not None:
            return None, losses
        if (yield from self._finds_harmless_growers()):
            doubt = yield from self._doubt(files)
        # A full cache does not get longer, so where a container does, the slow look for one is left out.
        if not (doubt and (self._suspects or (yield from doubt.outlasts_a_thaw()))):
            return None, []
        return doubt if (yield from doubt.outlasts(patience(self._runs))) else None, []

    def _doubt(self, files: int) -> Generator[None, None, Doubt | None]:
        """None if the first readings are clean, or if the subject fails anyway. `files` were open at the start."""
        first = yield from self._first_readings()
        if first and first.is_suspect and not self._has_a_failing_leak():
            return Doubt(self._runs, first, files, seeks_rare_leaks=not self._is_brief)
        return None

    def _first_readings(self) -> Generator[None, None, Readings | None]:
        """None where single runs have left no doubt, and there is no time to look for a rarer leak."""
        runs = self._runs
        is_clean, singles = yield from self._single_runs()
        if self._has_a_failing_leak():
            return None
        self._is_brief = not self._has_time_for_rare_leaks()
        if self._is_brief:
            return None if is_clean else Readings(len(singles), singles)
        first = yield from runs.readings(self._repeats())
        # A large buffer grows in rare steps, so code that looks clean goes on for longer if there is time.
        has_time = self.share_seconds is None and not self.repeats
        while has_time and not first.is_suspect and runs.count < patience(runs) // 2:
            first = yield from runs.readings(min(2 * first.runs, MOST_RUNS_A_READING))
        return first

    def _single_runs(self) -> Generator[None, None, tuple[bool, list[Counters]]]:
        """Returns whether they rule out a frequent leak, and what each but the first has added."""
        runs = self._runs
        # The first run warms the code up, so it counts only if it leaves nothing at all.
        warming = (yield from runs.window(1)).rest
        is_clean, singles = not any(warming), list[Counters]()
        while not is_clean or self.experience.growers.is_a_leak_unweighed(runs.leaking):
            singles.append((yield from runs.window(1)).rest)
            has_paused = show_no_steady_leak(singles, warming)
            recent = [warming, *singles] if self._is_worth_another_run(warming) else singles
            is_clean = has_paused and not may_leak_every_second_run(recent)
            # Growth that has paused gets one run more, which is cheaper than the readings that would follow.
            most_singles = WINDOWS + 1 if has_paused else WINDOWS
            if len(singles) >= most_singles or self._has_a_failing_leak():
                break
        return is_clean, singles

    def _has_time_for_rare_leaks(self) -> bool:
        """One test of many has that only if its repeats are given, or if they fit in its share of the spare time."""
        return self.share_seconds is None or bool(self.repeats) or self._repeats() > SLOW_REPEATS

    def _is_worth_another_run(self, warming: Counters) -> bool:
        """A healthy test's first repeat often leaves kilobytes, so that counts only if there is time."""
        has_time = self.share_seconds is None or SLOW_REPEATS * self._runs.cost <= self.share_seconds
        return has_time or warming.allocated >= MOST_WARMING

    def _repeats(self) -> int:
        spare = SPARE_SECONDS if self.share_seconds is None else min(self.share_seconds, SPARE_SECONDS)
        affordable = (count for count in (QUICK_REPEATS, MODERATE_REPEATS) if count * self._runs.cost <= spare)
        return self.repeats or next(affordable, SLOW_REPEATS)

    def _has_a_failing_leak(self) -> bool:
        """Whether the subject fails for a known leak, whatever else more runs could find."""
        leaks = (grower.leak for grower in self._runs.leaking if grower.leak)
        return any(self.experience.fails(self.subject, leak) for leak in leaks)

    def _drops_a_known_leak(self) -> Generator[None, None, bool]:
        """Whether a known leak's holder levels off in these runs, which are then cleared of that leak.

        Healthy code may put a few entries in the holder that other code leaks into.
        """
        runs, experience, count = self._runs, self.experience, len(self._runs.leaking)
        for grower in list(runs.leaking):
            start = undisturbed_seconds()
            seconds = max(min(self.share_seconds or 0, SPARE_SECONDS), WATCHING_SHARE * experience.watching_seconds)
            if (yield from levels_off(grower, runs, seconds)):
                del runs.leaking[grower]
            experience.watching_seconds -= undisturbed_seconds() - start
        return len(runs.leaking) < count

    def _known_leaks(self) -> Generator[None, None, list[Leak]]:
        leaks = []
        for grower in list(self._runs.leaking):
            with self._runs.forgiving():
                leaks.append((yield from self.experience.recall(grower, self._runs)))
        return each_once(leaks)

    def _finds_harmless_growers(self) -> Generator[None, None, bool]:
        """Surveys the live containers. Returns whether it found new harmless ones, which may explain the growth."""
        # These load numpy, which a run with no suspect never needs.
        with isolated():
            from leakhunt.gate.measure.ownership import Tools
            from leakhunt.gate.measure.survey import survey

            tools = Tools(self.runner())
        found, self._suspects = yield from survey(self._runs, tools)
        for grower in found:
            self.experience.growers.add(grower)
        return bool(found)

    def _examine(self, doubt: Doubt) -> Steps:
        examination = self._examination(doubt.interval(), doubt.latest.kept_by_every_run)
        result = yield from examination.steps()
        yield from examination.teach()
        self.result = result
        if self.html:
            examination.write_page(self.html, result)
        result.leaks = [leak.without_heap() for leak in result.leaks]

    def _examination(self, interval: int, unexplained: int = 0) -> Examination:
        with isolated():
            from leakhunt.gate.measure.examination import Case, Examination

        case = Case(self.subject, self.runner(), interval, unexplained, self._suspects)
        return Examination(case, self._runs, self.experience)
