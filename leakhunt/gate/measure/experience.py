"""What earlier checks in this process have found, so that one cause does not cost snapshots for every test."""

import gc
from collections.abc import Callable, Generator, Hashable
from dataclasses import dataclass, field, replace

from leakhunt.diagnose.finding import Evidence, Finding
from leakhunt.gate.measure import lines
from leakhunt.gate.measure.counters import all_tracked_objects, settle
from leakhunt.gate.measure.growers import Grower, Growers
from leakhunt.gate.measure.lines import NEARLY_ALL, Loss
from leakhunt.gate.measure.runs import Runs
from leakhunt.gate.results import Leak
from leakhunt.heap.stacks import Frame, Hit

# Two runs, so that one addition that happens only once is not taken for a holder's.
CENSUS_RUNS = 2
# Hundreds of tests may share a leak, so they share this many seconds too, to see if its holder levels off in them.
WATCHING_SECONDS = 1.5


@dataclass(frozen=True)
class KnownLoss:
    leak: Leak
    subject: str


@dataclass
class Experience:
    # Whether a subject fails for a leak whatever its size. None where sizes matter, as they do to a baseline.
    fails_at_any_size: Callable[[str, Leak], bool] | None = None
    growers: Growers = field(default_factory=Growers)
    losses: dict[Hashable, KnownLoss] = field(default_factory=dict)  # by signature
    harmless_lines: set[Frame] = field(default_factory=set)  # the platform keeps what these make
    watching_seconds: float = WATCHING_SECONDS  # that are left
    # This gives a finding the line of its hits, by way of the latest snapshot.
    locate: Callable[[Finding, list[Hit]], Finding] | None = None

    def fails(self, subject: str, leak: Leak) -> bool:
        return bool(self.fails_at_any_size and self.fails_at_any_size(subject, leak))

    def recall(self, grower: Grower, runs: Runs) -> Generator[None, None, Leak]:
        """The grower's leak, as these runs have it.

        Tests may fill one holder from different lines, so each test is traced until two of them have the same line.
        """
        assert grower.leak
        size = grower.size_of_leak(runs.leaking[grower])
        leak = _borrowed(grower.leak, grower.subject, size)
        if grower.is_line_confirmed or not self.locate:
            return leak
        hits = yield from lines.additions(grower.gauge, runs.repeat(1))
        known = [stack.frames[0] for stack in leak.finding.stacks]
        grower.is_line_confirmed = not hits or hits[0].stack[0] in known
        return self._at(leak, hits)

    def recall_losses(self, subject: str, runs: Runs, bytes_per_run: int) -> Generator[None, None, list[Leak] | None]:
        """Traces steady growth that no known holder has, and compares its lines with those of earlier checks.

        Returns the known losses that it consists of, no leaks if it is the platform's, or None if it needs snapshots.
        """
        if not (self.losses or self.harmless_lines):
            return None
        is_beside_growth = self.growers.is_any_rising
        with runs.forgiving():
            found = yield from lines.losses(runs.repeat, 1, bytes_per_run, (), is_beside_growth)
        if sum(each.bytes_per_run for each in found if each.line in self.harmless_lines) >= NEARLY_ALL * bytes_per_run:
            return None if (yield from self._any_holder_grows(runs)) else []
        lost_types = {each.leak.former_holder for each in self.losses.values() if each.leak.kind == "refcount"}
        # Following references is slow, and needed only where the line that makes an object is not the one to lose it.
        if lost_types and not self._are_known(found):
            with runs.forgiving():
                found = yield from lines.losses(runs.repeat, 1, bytes_per_run, lost_types, is_beside_growth)
        if not self._are_known(found):
            return None
        leaks = [self._lost_again(loss, round(share * bytes_per_run)) for loss, share in lines.by_culprit(found)]
        is_failing = any(self.fails(subject, leak) for leak in leaks)
        return leaks if is_failing or not (yield from self._any_holder_grows(runs)) else None

    def _are_known(self, found: list[Loss]) -> bool:
        return bool(found) and all(loss.signature in self.losses for loss, _ in lines.by_culprit(found))

    def _lost_again(self, loss: Loss, size: int) -> Leak:
        known = self.losses[loss.signature]
        return self._at(_borrowed(known.leak, known.subject, size), loss.hits(1))

    def _any_holder_grows(self, runs: Runs) -> Generator[None, None, bool]:
        """Whether the objects that exist already gain references, other than the known growers.

        Such an object may be keeping what a known line makes, and that would be a leak of its own.
        """
        known = {id(each.obj) for grower in self.growers.all for each in grower.containers}
        everything = [obj for obj in all_tracked_objects() if id(obj) not in known]
        yield from runs.repeat(1)
        settle()
        before = len(gc.get_referents(*everything))
        yield from runs.repeat(CENSUS_RUNS)
        settle()
        return len(gc.get_referents(*everything)) - before >= CENSUS_RUNS

    def _at(self, leak: Leak, hits: list[Hit]) -> Leak:
        """The same leak, with the line of these hits in place of the one that the earlier check found."""
        if not (hits and self.locate):
            return leak
        unplaced = replace(leak.finding, source=None, source_basis="inferred", stacks=[])
        return replace(leak, finding=replace(self.locate(unplaced, hits), packages=leak.finding.packages))


def _borrowed(leak: Leak, subject: str, bytes_per_run: int) -> Leak:
    """A copy of the leak that the check of `subject` has found, for another test that has it too."""
    text = f"{subject}. This test has that leak too; run it alone for snapshots of its own."
    finding = replace(leak.finding, evidence=[Evidence("inferred", "as in", text)])
    return replace(leak, bytes_per_run=bytes_per_run, finding=finding)
