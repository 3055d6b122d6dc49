"""Asks each kind for its findings about one process. A new kind is added here."""

from dataclasses import replace

import numpy as np

from leakhunt.diagnose import books
from leakhunt.diagnose.blame.loaded_code import LoadedCode
from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.search import find_growth, find_small_growth, is_wanted, may_yet_grow
from leakhunt.diagnose.kinds import (
    companions,
    cycle,
    fragmentation,
    hidden_cycle,
    native,
    refcount,
    retained,
    uncollectable,
)
from leakhunt.diagnose.kinds.pile import Pile, growing_pile, large_pile, path_of
from leakhunt.diagnose.standing import Standing
from leakhunt.heap.graph.holders import largest_holders

# Each takes a search of the heap and of its bytecode, and a reader acts on the first few.
FINDING_LIMIT = 10
SUSPECT_LIMIT = 5
# In bytes. The interpreter and the standard library have several holders of nearly this size.
SMALLEST_SUSPECT = 1_000_000


def all_findings(history: History) -> list[Finding]:
    loaded = LoadedCode(history.heap)
    found = _of_growth(history, loaded) if len(history.censuses) > 1 else largest(history)
    if books.has_hidden_growth(history) and not any(books.has_c_objects(history, each.members) for each in found):
        found += _of_small_handles(history, loaded)
    found = books.with_memory_in_step(history, found + cycle.findings(history, loaded))
    return found + native.unattributed(history, found) + fragmentation.findings(history)


def _finding_of(pile: Pile, loaded: LoadedCode, infers_line: bool = True) -> Finding:
    """Where kinds overlap, the first that recognises the pile has it."""
    for kind in (uncollectable, native, refcount):
        if kind.recognises(pile.situation):
            found: Finding = kind.finding(pile)
            break
    else:
        found = retained.finding(pile, loaded, infers_line)
    if looped := hidden_cycle.finding(pile, loaded):
        found = replace(looped, former_path=found.former_path, former_fingerprints=[found.fingerprint])
    return replace(found, shape_key=pile.situation.heap.shapes.key_of(pile.situation.example))


def _of_growth(history: History, loaded: LoadedCode) -> list[Finding]:
    """The interpreter's own tables grow along with other things, so they count only where nothing else grows."""
    slowest_native = native.smallest_leak(history) / history.timeline.span
    of_the_program: list[companions.Found] = []
    of_the_interpreter: list[companions.Found] = []
    for growth in [each for each in find_growth(history) if is_wanted(history, each)][:FINDING_LIMIT]:
        pile = growing_pile(history, loaded, growth)
        finding, is_own = _finding_of(pile, loaded, history.infers_lines), native.is_interpreters_own(pile.situation)
        if finding.bytes_per_second >= slowest_native or not (is_own or finding.kind == "native"):
            (of_the_interpreter if is_own else of_the_program).append((pile, finding))
    return companions.joined(of_the_program or of_the_interpreter)


def _of_small_handles(history: History, loaded: LoadedCode) -> list[Finding]:
    """Objects of a hundred bytes may each stand for megabytes that no walk sees, as an mmap or a data frame does."""
    piles = (growing_pile(history, loaded, growth) for growth in find_small_growth(history)[:FINDING_LIMIT])
    handles = next((pile for pile in piles if books.has_c_objects(history, pile.members)), None)
    return [_finding_of(handles, loaded)] if handles else []


def largest(history: History) -> list[Finding]:
    """The suspects where nothing can be seen to grow: in one snapshot, or in an idle process."""
    loaded, is_left_out = LoadedCode(history.heap), history.heap.garbage.shapes | history.heap.tracing
    return [
        _finding_of(large_pile(history, loaded, holder), loaded)
        for holder in largest_holders(history.heap, SUSPECT_LIMIT)
        if holder.bytes + holder.shared_bytes >= SMALLEST_SUSPECT
        and not is_left_out[history.heap.shapes.of[holder.obj]]
    ]


def fastest_growing(history: History, limit: int) -> list[tuple[str, float]]:
    """Paths and bytes per second, for a look at a hunt that is still going."""
    return [(path_of(history.heap, growth), growth.rate) for growth in find_growth(history)[:limit]]


def is_worth_watching(history: History) -> bool:
    """Whether something has risen that more time could show to be a leak."""
    rss = history.rss
    has_risen = np.ptp(history.samples.rss) >= books.SMALLEST_UNEXPLAINED if history.samples else True
    return may_yet_grow(history) or bool(rss.standing >= Standing.RISING and has_risen)


def slowest_detectable(history: History) -> float:
    """In bytes per second, for the kind that is hardest to see."""
    return max(native.smallest_leak(history), books.SMALLEST_UNEXPLAINED) / history.timeline.span


def count_left_out(history: History) -> int:
    return sum(growth.standing >= Standing.GROWING for growth in find_growth(history)[FINDING_LIMIT:])
