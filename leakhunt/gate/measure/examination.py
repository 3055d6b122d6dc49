"""Snapshots of code whose growth nothing explains yet: what grows, at which line, and what later checks can learn.

A loss is memory that no Python object holds, such as a block that C code never frees. Its culprit is the package or
the function that loses it.
"""

from collections.abc import Generator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.growth.search import find_filling, is_wanted
from leakhunt.gate.measure import lines
from leakhunt.gate.measure.background import LIBC_BACKGROUND, UNHELD
from leakhunt.gate.measure.counters import only_new_objects_collected
from leakhunt.gate.measure.experience import Experience, KnownLoss
from leakhunt.gate.measure.growers import Grower
from leakhunt.gate.measure.isolation import isolated
from leakhunt.gate.measure.lines import NEARLY_ALL, Loss
from leakhunt.gate.measure.live_objects import LiveObjects
from leakhunt.gate.measure.readings import RAREST_LEAK_RUNS
from leakhunt.gate.measure.runs import Runs
from leakhunt.gate.measure.series import (
    Judgement,
    Series,
    is_loss_of_blocks,
    recorded_series,
    shows_growth,
    with_line,
    write_page,
)
from leakhunt.gate.measure.tools import Runner
from leakhunt.gate.measure.tracing import Steps
from leakhunt.gate.results import Leak, Result, each_once
from leakhunt.heap.graph.spelling import short_name
from leakhunt.report.findings import snapshots_document

# With three intervals, the median growth leaves out the one in which a dict was resized.
SNAPSHOTS = 4
# Three rises in a row can be chance, so noisy growth counts once two series have shown it. A stale pointer can give it
# another owner in each, and after this many the last one stands.
MOST_SERIES = 3
# Three runs under the tracer show that a line adds in each run and not just once, and cost slow code little.
TRACED_RUNS = 3
UNEXPLAINED = "memory grows, and no object explains it"


class Case(NamedTuple):
    subject: str
    runner: Runner
    interval: int  # the runs between snapshots
    unexplained: int  # the bytes that every run keeps outside the known growers; 0 if some keep none
    suspects: frozenset[int]  # the addresses of containers that were seen to get longer with each run


class Examination:
    def __init__(self, case: Case, runs: Runs, experience: Experience) -> None:
        self._case, self._runs, self._experience = case, runs, experience
        self._judgement: Judgement
        self._losses: list[Loss] = []
        self._growers: list[Grower] = []  # those of the leaks
        self._leaks: list[Leak] = []

    def steps(self) -> Generator[None, None, Result]:
        yield from self._diagnose()
        with isolated():
            live = LiveObjects(self._judgement.history, self._judgement.findings)
        for finding in self._judgement.findings:
            self._leaks += yield from self._located(finding, live)
        for grower in live.harmless_growers() if self._judgement.is_whole else ():
            self._experience.growers.add(grower)
        judgement, leaks = self._judgement, each_once(self._leaks)
        self._experience.locate = partial(with_line, judgement.diagnosis)
        result = Result(self._case.subject, "leak" if leaks else "clean", leaks=leaks)
        result.snapshots = snapshots_document(judgement.diagnosis)
        if judgement.is_unexplained and not leaks:
            return replace(result, verdict="inconclusive", reason=UNEXPLAINED, is_error=True)
        return result

    def teach(self) -> Steps:
        """Notes the leaks for later checks, and how much more than their weight the growers' entries take."""
        experience = self._experience
        for grower in self._growers:
            experience.growers.add(grower)
        signatures = {loss.culprit: loss.signature for loss, _ in lines.by_culprit(self._losses)}
        for leak in self._leaks:
            if leak.culprit in signatures:
                experience.losses[signatures[leak.culprit]] = KnownLoss(leak.without_heap(), self._case.subject)
        if not experience.growers.all:
            return
        with only_new_objects_collected(), self._runs.forgiving():
            yield from self._runs.window(1)
            windows = [(yield from self._runs.window(1)), (yield from self._runs.window(1))]
        for grower in self._growers:
            grower.gain = windows[-1].gains.get(grower)
        has_other_growth = len(self._growers) < len(self._leaks) or self._judgement.is_unexplained
        if self._judgement.is_whole and not has_other_growth:
            experience.growers.learn(windows)

    def write_page(self, path: Path, result: Result) -> None:
        """The page has the result's verdict and leaks, and leaves out any growth that only the snapshots show."""
        write_page(path, result, self._judgement.diagnosis)

    def _diagnose(self) -> Steps:
        """Takes one series of snapshots, and more while its findings may be noise."""
        yield from self._take_series(may_end_early=(yield from self._may_need_only_two_snapshots()))
        if not self._judgement.is_whole:
            sure = [each for each in self._judgement.findings if not self._is_in_doubt(each)]
            if self._settles_for(sure):
                return
            yield from self._take_series()
        seen: set[str] = set()
        for _ in range(MOST_SERIES - 1):
            findings = self._judgement.findings
            doubted = {each.fingerprint for each in findings if self._is_in_doubt(each)}
            if doubted <= seen or self._settles_for([each for each in findings if each.fingerprint not in doubted]):
                return
            seen |= doubted
            yield from self._take_series()

    def _may_need_only_two_snapshots(self) -> Generator[None, None, bool]:
        """Two snapshots can name a leak that other evidence has shown. More only add its exact size, and other leaks.

        That evidence is a container that gets longer, or a call of C code that keeps memory in every run.
        """
        case, runs = self._case, self._runs
        if not self._experience.fails_at_any_size:
            return False
        if case.suspects or not case.unexplained:
            return bool(case.suspects)
        with only_new_objects_collected(), runs.forgiving():
            found = yield from lines.losses(runs.repeat, 1, case.unexplained, (), is_beside_growth=False)
        return any(each.calls_c for each in found)

    def _take_series(self, may_end_early: bool = False) -> Steps:
        # An earlier snapshot has the address of every block, and would seem to hold them all.
        self._experience.locate = None
        vars(self).pop("_judgement", None)
        self._losses = []
        with recorded_series(self._case.runner, self._case.suspects) as series:
            self._judgement = yield from self._judged(series, may_end_early)
        yield from self._trace_losses()

    def _judged(self, series: Series, may_end_early: bool) -> Generator[None, None, Judgement]:
        case, runs = self._case, self._runs
        series.take()
        for _ in range(SNAPSHOTS - 1):
            yield from runs.repeat(case.interval)
            series.take()
            if may_end_early and series.count == 2 and (judgement := self._brief_judgement(series)):
                return judgement
        diagnosis, counted = series.diagnose(case.interval, runs.cost), 0
        is_unseen = bool(case.unexplained) and not shows_growth(diagnosis, case.interval)
        # Each of these readings takes a collection of the whole heap.
        if is_unseen or any(map(is_loss_of_blocks, diagnosis.findings)):
            counted = (yield from runs.gross_readings(case.interval)).kept_by_every_run
        return series.judge(diagnosis, runs.cost, counted, is_unseen)

    def _brief_judgement(self, series: Series) -> Judgement | None:
        """None if the series must go on. Whether a loss fails the subject is known only once it has been traced."""
        judgement = series.judge_briefly(self._case.interval, self._runs.cost, self._case.unexplained)
        has_loss = any(each.kind in UNHELD for each in judgement.findings)
        return judgement if has_loss or self._fails_for(judgement, judgement.findings) else None

    def _fails_for(self, judgement: Judgement, findings: list[Finding]) -> bool:
        leaks = [judgement.named(each) for each in findings if each.kind == "retained"]
        for lost in map(judgement.named, filter(judgement.background.has_no_python_owner, findings)):
            leaks += (_lost_at(loss, lost, share) for loss, share in lines.by_culprit(self._losses))
        return any(self._experience.fails(self._case.subject, leak) for leak in leaks)

    @property
    def _traced_runs(self) -> int:
        return TRACED_RUNS if self._case.unexplained else min(self._case.interval, RAREST_LEAK_RUNS)

    def _trace_losses(self) -> Steps:
        """Finds the lines behind what no Python object holds. Some of that turns out to be the platform's."""
        judgement = self._judgement
        unheld = [each for each in judgement.findings if each.kind in UNHELD]
        if not (unheld or (judgement.of_the_platform and not judgement.findings)):
            return
        size = sum(each.bytes_per_second for each in unheld + judgement.of_the_platform) * judgement.seconds_per_run
        lost_types = {each.identity for each in unheld if each.kind == "refcount"}
        is_beside_growth = len(unheld) < len(judgement.findings) or self._has_a_filling_holder()
        with only_new_objects_collected(), self._runs.forgiving():
            self._losses = yield from lines.losses(
                self._runs.repeat, self._traced_runs, max(size, 1), lost_types, is_beside_growth
            )
        # glibc keeps each value that setenv() is given. The scan may take those for lost, but the tracer sees the call.
        in_setenv = sum(each.bytes_per_run for each in self._losses if each.is_setenv)
        if NEARLY_ALL * size <= in_setenv < LIBC_BACKGROUND:
            judgement.findings[:] = [each for each in judgement.findings if each.kind != "native"]
        if len(lines.by_culprit(self._losses)) == 1:
            judgement.findings[:] = _with_one_native_leak(judgement.findings)
        if judgement.is_whole and not (judgement.findings or self._has_a_filling_holder()):
            self._experience.harmless_lines.update(each.line for each in self._losses)

    def _is_in_doubt(self, finding: Finding) -> bool:
        """Whether the finding may be noise of the conservative scan.

        A loss is not in doubt if the tracer saw a call of C code keep memory, and no harmless holder can have that.
        """
        background, is_traced = self._judgement.background, any(each.calls_c for each in self._losses)
        is_sure = background.has_no_python_owner(finding) and is_traced and not self._has_a_filling_holder()
        return background.may_be_noise(finding) and not is_sure

    def _has_a_filling_holder(self) -> bool:
        """Whether a bounded container or a tool's record grows too."""
        history = self._judgement.history
        if self._judgement.is_whole:
            return bool(find_filling(history))
        # Two snapshots also show what the first of them has filled once, so only what the survey has seen counts.
        return self._experience.growers.is_any_rising or any(is_wanted(history, each) for each in find_filling(history))

    def _settles_for(self, sure: list[Finding]) -> bool:
        """If the subject fails for these findings, this drops the others. They show again once those are fixed."""
        if not self._fails_for(self._judgement, sure):
            return False
        self._judgement.findings[:] = sure
        return True

    def _located(self, finding: Finding, live: LiveObjects) -> Generator[None, None, list[Leak]]:
        """Traces the finding's line, and returns its leak. A loss gives one leak for each of its culprits."""
        judgement = self._judgement
        if finding.kind in UNHELD:
            shares = lines.by_culprit(self._losses)
            if not judgement.background.has_no_python_owner(finding) or (finding.path and not shares):
                return [judgement.leak(finding, shares[0][0].hits(self._traced_runs) if shares else [])]
            if not shares:
                return [_lost_by(self._case.subject, judgement.leak(finding, hits=[]))]
            return [
                _lost_at(loss, judgement.leak(finding, loss.hits(self._traced_runs)), share) for loss, share in shares
            ]
        with isolated():
            grower = live.grower(finding)
            gauge = grower.gauge if grower else live.variable_gauge(finding)
        with self._runs.forgiving():
            hits = (yield from lines.additions(gauge, self._runs.repeat(self._traced_runs))) if gauge else []
        leak = judgement.leak(finding, hits)
        if grower:
            grower.leak, grower.subject = leak.without_heap(), self._case.subject
            self._growers.append(grower)
        return [leak]


def _with_one_native_leak(findings: list[Finding]) -> list[Finding]:
    """Where one culprit allocates all the blocks, a second owner of some is only a stale pointer to them."""
    of_c_code = sorted((each for each in findings if each.kind == "native"), key=lambda each: -each.bytes_per_second)
    rate = sum(each.bytes_per_second for each in of_c_code)
    whole = [replace(each, bytes_per_second=rate) for each in of_c_code[:1]]
    return whole + [each for each in findings if each.kind != "native"]


def _lost_at(loss: Loss, leak: Leak, share: float) -> Leak:
    """The share of a leak that one line's culprit has.

    A later check must arrive at the same name without snapshots. So the name has a type only if the collector lists
    its objects, and lost strings or numbers are called memory, as lost blocks are.
    """
    what = leak.holder if leak.kind == "refcount" and short_name(leak.holder) in loss.piling_up else "memory"
    return replace(_lost_by(loss.culprit, leak, what), bytes_per_run=round(share * leak.bytes_per_run))


def _lost_by(culprit: str, leak: Leak, what: str = "memory") -> Leak:
    """Memory with no holder goes by the code that loses it, so that accepting one such leak accepts no other."""
    return replace(leak, finding=replace(leak.finding, identity=f"{what} leaked by {culprit}"), culprit=culprit)
