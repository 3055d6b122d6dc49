"""Decides what a hunt watches between its snapshots, and when it has seen enough."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from leakhunt.capture.watch.aims import Suspect
from leakhunt.capture.watch.watchpoints import Watchpoints
from leakhunt.diagnose.blame import suspects
from leakhunt.diagnose.blame.stack_lines import StackLines
from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.verdict import Diagnosis, unchecked_findings
from leakhunt.heap.stacks import Act

# Workers run the same code, and each watcher takes about 15 MB.
PROCESSES_WATCHED = 2
# They take turns at four watchpoints.
SUSPECTS_WATCHED = 4
# With this many hits, a line that does a third of the adding is missed once in 3,000 hunts.
ENOUGH_HITS = 20
# A proved leak is watched for up to this many more snapshots. A few hits are enough then, if nearly all agree.
EXTRA_ROUNDS, FEW_HITS, NEARLY_ALL = 2, 5, 0.9
# In seconds. What has shown no line by then is not going to.
LONGEST_WATCH = 120
# A container that has had no hit in this many rounds may be filled in a way that its length does not show.
SILENT_ROUNDS = 2
NOTHING = np.empty(0, int)


class Watching:
    def __init__(self, watchpoints: Watchpoints, is_ignored: Callable[[Finding], bool]) -> None:
        self._watchpoints, self._is_ignored = watchpoints, is_ignored
        self._aimed_at: dict[str, list[float]] = defaultdict(list)  # by fingerprint, the times of those snapshots
        self._extra_rounds = 0

    def resume(self, histories: Iterable[History]) -> None:
        """Watches the suspects of those that grow fastest, until their next snapshots."""
        for history in sorted(histories, key=lambda history: -history.rss.rate):
            watched = self._watchpoints.watched
            if len(watched) < PROCESSES_WATCHED and history.pid not in watched | self._watchpoints.refusals.keys():
                findings = [each for each in unchecked_findings(history) if self._is_wanted(history, each)]
                # The first keeps its place, and the others take turns.
                findings[1:] = sorted(findings[1:], key=lambda each: len(self._aimed_at[each.fingerprint]))
                aimed = {each.fingerprint: self._suspect(history, each) for each in findings[:SUSPECTS_WATCHED]}
                for fingerprint in aimed:
                    self._aimed_at[fingerprint].append(history.heap.snapshot.process.uptime)
                if aimed:
                    self._watchpoints.start(history.heap, list(aimed.values()))

    def wants_another_round(self, diagnosis: Diagnosis) -> bool:
        """For a hunt that could end now. The verdict waits for the first finding's line, unless time is short."""
        if diagnosis.verdict != "leak" or self._extra_rounds == EXTRA_ROUNDS:
            return False
        first = diagnosis.findings[0]
        history = next(each for each in diagnosis.histories if each.pid == first.pid)
        is_urgent = (diagnosis.seconds_left or np.inf) < LONGEST_WATCH
        enough = FEW_HITS if first.stacks and first.stacks[0].share > NEARLY_ALL else ENOUGH_HITS
        if is_urgent or first.pid in self._watchpoints.refusals or not self._is_wanted(history, first, enough):
            return False
        self._extra_rounds += 1
        return self._watchpoints.can_watch(history.heap, [self._suspect(history, first)])

    def notes(self, diagnosis: Diagnosis) -> list[str]:
        pids = [pid for each in diagnosis.findings if not each.stacks for pid in (each.pid, *each.other_pids)]
        refusals = dict.fromkeys(filter(None, map((self._watchpoints.setbacks | self._watchpoints.refusals).get, pids)))
        return [f"The lines could not be measured. {refusal}" for refusal in refusals]

    def _is_wanted(self, history: History, finding: Finding, enough: int = ENOUGH_HITS) -> bool:
        times = self._aimed_at.get(finding.fingerprint, [])
        has_given_up = times and times[-1] - times[0] > LONGEST_WATCH
        if not finding.is_leak or finding.members is None or self._is_ignored(finding) or has_given_up:
            return False
        lines = StackLines(history.heap)
        # A line of a library's is the last word only when the making of the objects has been seen too.
        final = [each for each in finding.stacks if lines.is_users(each.source) or each.act == Act.MADE]
        return not any(stack.out_of >= enough for stack in final)

    def _suspect(self, history: History, finding: Finding) -> Suspect:
        return suspect_of(history, finding, times_watched=len(self._aimed_at[finding.fingerprint]))


def suspect_of(history: History, finding: Finding, times_watched: int = 0) -> Suspect:
    """Catching objects as they are made takes many stops, so it is done only where nothing else gives the line."""
    heap, containers = history.heap, suspects.containers_of(history.heap, finding)
    if keeping := [each for each in finding.stacks if each.act in (Act.ADDED, Act.REPLACED)]:
        needs_making = not StackLines(heap).is_users(keeping[0].source)
    else:
        is_container = finding.holders is not None and np.isin(finding.holders[:1], containers).any()
        needs_making = not is_container or times_watched >= SILENT_ROUNDS
    made = suspects.items_of(heap, finding) if needs_making or finding.kind == "native" else NOTHING
    growth = finding.bytes_per_second / max(finding.bytes, 1)
    return Suspect(containers, suspects.replaced_object(history, finding), made, growth, finding.kind == "refcount")
