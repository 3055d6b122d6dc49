"""From the snapshots and samples of one or more processes to a verdict."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from leakhunt.diagnose import books, notes, proof
from leakhunt.diagnose.blame.measured import with_measured_lines
from leakhunt.diagnose.crosscheck import Experiments, cross_checked
from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.growth.history import Bystanders, Census, History, per_snapshot
from leakhunt.diagnose.growth.search import find_filling, find_growth, may_yet_grow
from leakhunt.diagnose.kinds import survey
from leakhunt.diagnose.standing import Standing
from leakhunt.diagnose.workers import merged, seriousness
from leakhunt.errors import LeakhuntError
from leakhunt.heap.shelf import Shelf
from leakhunt.heap.snapshot import Process, Snapshot
from leakhunt.patterns import matches

Verdict = Literal["clean", "waste", "leak", "inconclusive"]

ENOUGH_SNAPSHOTS = 3
ENDED_KEPT = 8
# A hunt goes on past a proved leak while that is less than this share of all the growth, if the rest is worth it.
SMALL_SHARE = 1 / 3
# Processes whose CPU times are within this factor share the same requests. A server deals those out unevenly, but a
# resource tracker or an idle pool does far less than any worker.
AS_BUSY = 4


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    findings: list[Finding]
    censuses: list[Census]
    notes: list[str]
    slowest_detectable: float | None  # bytes per second, whatever the kind of leak
    histories: list[History] = field(default_factory=list)
    rss_rate: float = 0  # bytes per second, of the processes whose RSS is seen to grow
    explained_rate: float = 0  # how much of that the findings account for
    findings_left_out: int = 0
    is_settled: bool = True  # False while more time could change the answer

    @property
    def explained_share(self) -> float | None:
        return min(self.explained_rate / self.rss_rate, 1) if self.rss_rate > 0 else None

    @property
    def seconds_left(self) -> float | None:
        """Until all the growth, explained or not, uses up the memory that was left at the last snapshot."""
        rate = max(sum(finding.bytes_per_second for finding in self.findings if finding.is_leak), self.rss_rate)
        if self.verdict != "leak" or rate <= 0 or not self.censuses[-1].process.was_running:
            return None
        return max(self.censuses[-1].process.memory_room, 0) / rate

    def process(self, pid: int) -> Process:
        return next(census.process for census in reversed(self.censuses) if census.process.pid == pid)


@dataclass
class Investigation:
    smallest_leak: int | None = None  # bytes, over all the snapshots; by default it depends on how long they span
    surely_grows: bool = False  # other evidence shows that something does, and the snapshots only have to say what
    bystanders: Bystanders | None = None
    ignored: Sequence[str] = ()  # patterns for a finding's path or fingerprint
    histories: dict[tuple[str, int, float], History] = field(default_factory=dict)
    failures: dict[int, LeakhuntError] = field(default_factory=dict)
    missed: set[int] = field(default_factory=set)  # Python processes that ended before they could be read
    notes: list[str] = field(default_factory=list)
    peaks: dict[int, int] = field(default_factory=dict)  # each pid's highest RSS, which a hunt reads between snapshots

    _examined: dict[History, list[Finding]] = field(default_factory=dict)
    _shelf: Shelf = field(default_factory=Shelf)

    def add(self, snapshot: Snapshot, clone: Experiments | None = None) -> History:
        """With a snapshot that may be a process's last comes its clone, in which the findings are then checked."""
        if history := self.history_of(snapshot.process):
            self._examined.pop(history, None)
            history.add(snapshot)
            history.workers = self._workers_beside(history)
        else:
            history = History(snapshot, self.smallest_leak, self.surely_grows, self.bystanders, self._shelf)
            self.histories[snapshot.process.identity] = history
        if clone and not proof.needs_more_time(history):
            self._examined[history] = _findings(history, clone)
        if self._is_crowded() and len(history.censuses) >= ENOUGH_SNAPSHOTS:
            _sum_up(history)
        return history

    def _workers_beside(self, history: History) -> int:
        """How many about as busy were running at its previous snapshot, with itself. A master has no share."""
        before = history.censuses[-2].process
        if history.pid == before.hunted_with or not history.samples:
            return 1
        return sum(
            each.process.started <= before.uptime <= each.process.uptime
            and history.samples.work / AS_BUSY <= each.samples.work <= history.samples.work * AS_BUSY
            for each in self.histories.values()
            if each.samples and each.pid != before.hunted_with
        )

    def _is_crowded(self) -> bool:
        """Whether a heap may be packed before the round is over."""
        sizes = [each.slot.size for each in self.histories.values()]
        return len(sizes) > 1 and sum(sizes) + max(sizes) > self._shelf.room

    def make_room(self, pid: int, room: float) -> None:
        """For the next snapshot of a process. With that, the heaps that are open may take `room` bytes."""
        self._shelf.room = room
        histories = list(self.histories.values())
        if own := next((each for each in reversed(histories) if each.pid == pid), None):
            own.slot.make_room_for_another()
        else:
            self._shelf.make_room(max((each.slot.size for each in histories), default=0))

    def history_of(self, process: Process) -> History | None:
        return self.histories.get(process.identity)

    def forget_ended(self, running: Collection[int]) -> None:
        """Bounds the memory of a long hunt in which workers come and go. Those that were watched longest are kept."""
        ended = [identity for identity, history in self.histories.items() if history.pid not in running]
        for identity in sorted(ended, key=lambda identity: len(self.histories[identity].censuses))[:-ENDED_KEPT]:
            self._examined.pop(history := self.histories.pop(identity), None)
            history.slot.vacate()

    def needs_more_time(self) -> bool:
        """True only where `conclude` would not be settled. False may mean either."""
        growing = [
            each for each in self.histories.values() if len(each.censuses) >= ENOUGH_SNAPSHOTS and find_growth(each)
        ]
        return bool(growing) and all(map(proof.needs_more_time, growing))

    def conclude(self, still_running: Collection[int] | None = None) -> Diagnosis:
        """Without `still_running`, no process is known to have ended."""
        histories = list(self.histories.values())
        judged = [history for history in histories if len(history.censuses) >= ENOUGH_SNAPSHOTS]
        brief = [history for history in histories if history not in judged]
        weighed = self._weighed(judged)
        ignored = [finding for _, finding in weighed if self.is_ignored(finding)]
        findings = [finding for _, finding in weighed if not self.is_ignored(finding)]
        suspects = [finding for finding in findings if finding.is_suspect]
        rss_rate = sum(history.rss.rate for history in judged if history.rss.standing >= Standing.DOUBTFUL)
        explained = sum(books.resident_rate(each) for _, each in weighed if not each.is_suspect)
        unread, remarks = notes.on_coverage(judged, brief, self.failures, self.missed, still_running)
        remarks += notes.on_ignored(merged(ignored)) + notes.on_peak(histories, self.peaks)

        left_out = sum(map(survey.count_left_out, judged))

        verdict: Verdict
        if any(finding.is_leak and not finding.is_suspect for finding in findings):
            verdict, doubts = "leak", unread + notes.on_suspects(merged(suspects))
            findings = [finding for finding in findings if not finding.is_suspect]
            growth = max(rss_rate, explained + sum(finding.bytes_per_second for finding in suspects))
            is_settled = explained >= SMALL_SHARE * growth or growth - explained < books.WORTH_EXPLAINING
        else:
            open_questions = notes.on_time(judged, suspects) + notes.on_idleness(judged)
            for history in judged:
                own = [finding for each, finding in weighed if each is history]
                open_questions += filter(None, [books.unexplained_growth(history, own)])
            if left_out:
                unread.append(f"{left_out} more holders grow than the {survey.FINDING_LIMIT} that were looked at.")
            doubts = unread + open_questions
            verdict = "inconclusive" if doubts else "waste" if findings else "clean"
            is_settled = bool(judged) and not open_questions and not any(map(survey.is_worth_watching, judged))
            if verdict == "inconclusive":
                explained += sum(finding.bytes_per_second for finding in suspects)
                findings = [replace(each, is_suspect=True) for each in findings + self._other_suspects(judged, brief)]
            else:
                remarks += notes.on_clean_processes(judged)
        censuses = [each for history in histories for each in history.censuses]
        return Diagnosis(
            verdict=verdict,
            findings=merged(findings),
            censuses=sorted(censuses, key=lambda each: each.process.uptime),
            notes=self.notes + doubts + remarks,
            slowest_detectable=max(map(survey.slowest_detectable, judged), default=None),
            histories=histories,
            rss_rate=rss_rate,
            explained_rate=explained,
            findings_left_out=left_out,
            is_settled=is_settled,
        )

    def _findings_of(self, history: History) -> list[Finding]:
        if history not in self._examined:
            self._examined[history] = _findings(history, None)
        return self._examined[history]

    def _weighed(self, family: list[History]) -> list[tuple[History, Finding]]:
        """Their findings. A leak is only a suspect until it is proved, in its own process or in another."""
        found = [
            (history, finding)
            for history in family
            for finding in self._findings_of(history)
            if not proof.is_warm_up_of_a_young_worker(history, finding, family)
        ]
        proved = {finding.fingerprint for history, finding in found if proof.is_proved(history, finding)}
        return [
            (history, replace(each, is_suspect=each.is_leak and each.fingerprint not in proved))
            for history, each in found
        ]

    def is_ignored(self, finding: Finding) -> bool:
        return any(matches(each, *finding.spellings, finding.fingerprint) for each in self.ignored)

    def _other_suspects(self, judged: list[History], brief: list[History]) -> list[Finding]:
        """Where no growth could be judged, because the process was idle or barely seen."""
        if judged:  # workers that ended early were only warming up
            found = (
                [each for history in judged for each in survey.largest(history)] if notes.on_idleness(judged) else []
            )
        else:
            longest = max((len(history.censuses) for history in brief), default=0)
            found = [
                each for history in brief if len(history.censuses) == longest for each in self._findings_of(history)
            ]
        return [finding for finding in found if not self.is_ignored(finding)]


@per_snapshot
def unchecked_findings(history: History) -> list[Finding]:
    """Most serious first, with no regard to whether they are proved."""
    found = [books.with_overhead(history, each) for each in survey.all_findings(history)]
    return with_measured_lines(history.heap, sorted(found, key=seriousness))


def _sum_up(history: History) -> None:
    """Works out now what each round will ask about the process, so that its heap need not be opened for that."""
    find_filling(history)
    may_yet_grow(history)
    if not find_growth(history):
        unchecked_findings(history)


def _findings(history: History, clone: Experiments | None) -> list[Finding]:
    found = unchecked_findings(history)
    # The model is of CPython, and says nothing of another runtime's dump.
    if found and not history.process.runtime:
        found = cross_checked(history.heap, found, clone)
    return found
