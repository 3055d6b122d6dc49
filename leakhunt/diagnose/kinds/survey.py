"""Asks each kind for its findings about one process. A new kind is added here."""

from leakhunt import units
from leakhunt.diagnose.blame.loaded_code import LoadedCode
from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.search import find_filling, find_growth
from leakhunt.diagnose.kinds import cycle, fragmentation, native, refcount, retained, uncollectable
from leakhunt.diagnose.kinds.pile import OTHERS_SHOWN, Pile, example_of, fullest, growing_pile, large_pile
from leakhunt.heap.graph.holders import largest_holders
from leakhunt.heap.graph.spelling import spell_path

# Each takes a search of the heap and of its bytecode, and a reader acts on the first few.
FINDING_LIMIT = 10
SUSPECT_LIMIT = 5
# In bytes. The interpreter and the standard library have several holders of nearly this size.
SMALLEST_SUSPECT = 1_000_000


def all_findings(history: History) -> list[Finding]:
    loaded = LoadedCode(history.heap)
    found = _of_growth(history, loaded) if len(history.censuses) > 1 else _of_largest_holders(history, loaded)
    found += cycle.findings(history, loaded)
    return found + native.unattributed(history, found) + fragmentation.findings(history)


def _finding_of(pile: Pile, loaded: LoadedCode) -> Finding:
    """Where kinds overlap, the first that recognises the pile has it."""
    for kind in (uncollectable, native, refcount):
        if kind.recognises(pile.situation):
            found: Finding = kind.finding(pile)
            return found
    return retained.finding(pile, loaded)


def _of_growth(history: History, loaded: LoadedCode) -> list[Finding]:
    """The interpreter's own tables grow along with other things, so they count only where nothing else grows."""
    slowest_native = native.NOISE_FACTOR * history.smallest_leak / history.timeline.span
    of_the_program: list[Finding] = []
    of_the_interpreter: list[Finding] = []
    for growth in find_growth(history)[:FINDING_LIMIT]:
        pile = growing_pile(history, loaded, growth)
        finding, is_own = _finding_of(pile, loaded), native.is_interpreters_own(pile.situation)
        if finding.bytes_per_second >= slowest_native or not (is_own or finding.kind == "native"):
            (of_the_interpreter if is_own else of_the_program).append(finding)
    return of_the_program or of_the_interpreter


def _of_largest_holders(history: History, loaded: LoadedCode) -> list[Finding]:
    """From one snapshot nothing can be seen to grow, so these are only suspects."""
    return [
        _finding_of(large_pile(history, loaded, holder), loaded)
        for holder in largest_holders(history.heap, SUSPECT_LIMIT)
        if holder.bytes + holder.shared_bytes >= SMALLEST_SUSPECT and not history.heap.garbage.dead[holder.obj]
    ]


def fastest_growing(history: History, limit: int) -> list[tuple[str, float]]:
    """Paths and bytes per second, for a look at a hunt that is still going."""
    return [
        (spell_path(history.heap.paths, example_of(history.heap, growth)), float(history.timeline.rate(growth.series)))
        for growth in find_growth(history)[:limit]
    ]


def still_filling(history: History) -> list[str]:
    """Notes on the bounded containers that grew, and are too small to be findings."""
    heap = history.heap
    return [
        f"{spell_path(heap.paths, int(fullest(heap, growth.holder)[0]), counts=False)} is still filling."
        f" It is bounded, and will hold about {units.size(growth.size_when_full or 0)}."
        for growth in find_filling(history)[:OTHERS_SHOWN]
    ]
