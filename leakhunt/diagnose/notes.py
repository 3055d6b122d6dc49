"""What a verdict says besides its findings: what stands in the way of a clean one, and what is worth knowing."""

from collections.abc import Collection

from leakhunt import units
from leakhunt.diagnose import proof
from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.growth.bounds import basis_of_limit
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.search import find_filling, find_levelled, size_when_full
from leakhunt.diagnose.kinds.pile import fullest
from leakhunt.errors import LeakhuntError
from leakhunt.heap.graph.holders import largest_holders
from leakhunt.heap.graph.spelling import spell_path

PIDS_SHOWN = 8
SHOWN = 3
# A holder dominates with this share of the heap, and this many bytes: more than the interpreter's own tables have.
DOMINANT_SHARE, DOMINANT_BYTES = 0.3, 10_000_000
# As a share of a core. An event loop with no requests uses about this much for its own timers.
LITTLE_WORK = 0.001
# A command that would settle a doubt watches this many times as long.
LONGER = 5
# RSS had a peak if it was this many times as high as it is, and higher by more bytes than its imports need in passing.
PEAK_FACTOR, PEAK_BYTES = 1.5, 50_000_000


def on_coverage(
    judged: list[History],
    brief: list[History],
    failures: dict[int, LeakhuntError],
    missed: set[int],
    still_running: Collection[int] | None,
) -> tuple[list[str], list[str]]:
    """About what could not be read: first what rules out a clean verdict, and then the rest."""
    checked = {history.pid for history in judged}
    # A process that was refused for most of the hunt has not been watched, whatever its first snapshots showed.
    watched = {history.pid for history in judged if proof.time_is_up(history, share=1 / 2)}
    doubts = [str(error) for pid, error in failures.items() if pid not in watched]
    remarks = [f"A round was missed. {error.problem}" for pid, error in failures.items() if pid in watched]
    ended = [history for history in brief if judged and still_running is not None and history.pid not in still_running]
    for history in brief:
        if history not in ended:
            taken = units.counted(len(history.censuses), "snapshot")
            doubts.append(f"Process {history.pid} has {taken}, and a verdict needs 3.")
    if unchecked := sorted(({history.pid for history in ended} | missed) - checked) if judged else []:
        pids = ", ".join(map(str, unchecked[:PIDS_SHOWN]))
        if len(unchecked) > PIDS_SHOWN:
            pids += " and others"
        # One is a passing helper. More may be the very workers that leak.
        (doubts if len(unchecked) > 1 else remarks).append(
            f"Not checked, because they ended before their third snapshot: {pids}. A shorter --every may catch them."
        )
    for history in judged + brief:
        if unreadable := history.process.unreadable_objects:
            doubts.append(f"{units.counted(unreadable, 'object')} of process {history.pid} could not be read.")
        if doubt := history.process.doubt:
            remarks.append(f"On the last snapshot of process {history.pid}: {doubt}")
    return doubts if judged or doubts else ["No snapshot was taken."], remarks


def on_time(judged: list[History], suspects: list[Finding]) -> list[str]:
    if not judged:
        return []
    longest = max(judged, key=lambda history: history.timeline.span)
    watched = units.duration(longest.timeline.span)
    if suspects:
        seconds = LONGER * max(longest.timeline.span, longest.planned_seconds)
        pid = longest.process.hunted_with or longest.pid
        command = f"leakhunt hunt {pid} --for {-(-seconds // 60):.0f}m"
        return [
            f"In {watched}, this growth could not be told from a warm-up, a batch or noise. `{command}` would tell."
        ]
    if not proof.time_is_up(longest, share=1 / 2):
        half = units.duration(longest.planned_seconds / 2)
        return [f"The snapshots show no leak in {watched}, but a clean verdict needs half of --for: {half}."]
    return []


def on_idleness(judged: list[History]) -> list[str]:
    """A master is idle while its workers work, so only a family that is all idle counts."""
    if not (judged and all(history.is_idle for history in judged)):
        return []
    pid = judged[0].process.hunted_with or judged[0].pid
    return [f"The process was idle, so no leak could show. Send it work, and run `leakhunt hunt {pid}` again."]


def on_peak(histories: list[History], later_peaks: dict[int, int]) -> list[str]:
    """A peak is no leak, but a process dies of it all the same. `later_peaks` were seen after the last snapshots."""
    latest = [history.process for history in histories]
    peaks = [(max(each.peak_rss, later_peaks.get(each.pid, 0)), each.rss, each.pid) for each in latest]
    return [
        f"RSS of process {pid} peaked at {units.size(peak)}, against {units.size(rss)} in its last snapshot."
        " `leakhunt peak` shows who holds the memory at such a peak."
        for peak, rss, pid in sorted(peaks, reverse=True)
        if peak >= max(PEAK_FACTOR * rss, rss + PEAK_BYTES)
    ][:1]


def on_suspects(suspects: list[Finding]) -> list[str]:
    return [
        f"Not proved, but also growing: {each.path or each.identity}, by {units.rate(each.bytes_per_second)}."
        for each in suspects[:SHOWN]
    ]


def on_ignored(ignored: list[Finding]) -> list[str]:
    return [f"Ignored: {each.path or each.identity}, +{units.rate(each.bytes_per_second)}." for each in ignored]


def when_full(history: History, shape: int) -> str:
    """The rest of a sentence about a bounded holder, and the basis of its limit if that is inferred."""
    size = units.size(size_when_full(history, shape) or 0)
    return f"will hold about {size}.{basis_of_limit(history.heap.shapes, shape)}"


def on_clean_processes(judged: list[History]) -> list[str]:
    """Workers are much alike, so this is about the largest."""
    history = max(judged, key=lambda each: each.censuses[-1].bytes)
    heap, total = history.heap, history.censuses[-1].bytes

    def path_of(shape: int) -> str:
        return spell_path(heap.paths, int(fullest(heap, shape)[0]), counts=False)

    remarks = [
        f"{path_of(growth.holder)} is still filling. It is bounded, and {when_full(history, growth.holder)}"
        for growth in find_filling(history)[:SHOWN]
    ]
    remarks += [
        f"{path_of(shape)} grew by {units.size(gained)}, and levelled off."
        for shape, gained in find_levelled(history)[:SHOWN]
    ]
    for holder in largest_holders(heap, 1) if total >= DOMINANT_BYTES else ():
        if (size := holder.bytes + holder.shared_bytes) >= max(DOMINANT_SHARE * total, DOMINANT_BYTES):
            remarks.append(f"{holder.path} holds {units.size(size)}, {min(size / total, 1):.0%} of the heap.")
    if all(each.samples for each in judged) and (work := sum(each.samples.work for each in judged)) < LITTLE_WORK:
        remarks.append(f"It used only {work:.2%} of a core. If it had no requests, a leak in those could not show.")
    return remarks
