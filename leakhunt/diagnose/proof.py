"""Whether a finding that grows has been watched for long enough to be called a leak."""

from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.search import find_growth
from leakhunt.diagnose.standing import Standing

# The samples begin a little after the hunt does, and its last snapshot may come a little early.
NEARLY = 0.9
# In seconds. Most batches, sweeps and short times to live come round within this.
OUTWAITED = 90
# A worker this many times as old as another shows what that one will become.
MUCH_OLDER = 2


def time_is_up(history: History, share: float = 1) -> bool:
    """Whether this share of `--for` has passed. Snapshots that were counted, and not timed, are all that there is."""
    return history.timeline.span >= NEARLY * share * history.planned_seconds


def needs_more_time(history: History) -> bool:
    """Whether holders grow, and none of them could be proved yet. This is far quicker than making their findings."""
    standings = [growth.standing for growth in find_growth(history)]
    return bool(standings) and Standing.PLAIN not in standings and not time_is_up(history)


def is_proved(history: History, finding: Finding) -> bool:
    if finding.standing < Standing.GROWING:
        return False
    if time_is_up(history):
        return True
    if finding.standing < Standing.PLAIN:
        return False
    return not finding.may_be_emptied or _has_been_outwaited(history, finding) or _is_urgent(history, finding)


def _has_been_outwaited(history: History, finding: Finding) -> bool:
    """If it has been filling for as long as the hunt may last, whatever removes from it has had its chance."""
    filling = min(finding.bytes / max(finding.bytes_per_second, 1e-9), history.age)
    return history.timeline.span >= OUTWAITED and filling >= history.planned_seconds


def _is_urgent(history: History, finding: Finding) -> bool:
    """An answer is no use after the process has been killed, and it takes as long again to act on one."""
    left = history.planned_seconds - history.timeline.span
    return finding.bytes_per_second * 2 * min(left, OUTWAITED) > history.process.memory_room


def is_warm_up_of_a_young_worker(history: History, finding: Finding, family: list[History]) -> bool:
    """Whether a much older worker has at least as much in the same holder, and that has stopped growing."""
    workers = [each for each in family if each.pid != each.process.hunted_with]
    older = [each for each in workers if each.age >= MUCH_OLDER * history.age]
    if not older or finding.holders is None or not len(finding.holders):
        return False
    key = history.heap.shapes.key_of(finding.holders[0])
    for other in older:
        if (sizes := other.sizes_of(key)) is not None:
            has_stopped = other.timeline.standing(sizes) < Standing.DOUBTFUL
            if has_stopped and sizes[-1] >= finding.bytes:
                return True
    return False
