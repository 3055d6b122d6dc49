"""Gives findings the lines that watchpoints saw adding to them."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from leakhunt.diagnose.blame.stack_lines import StackLines
from leakhunt.diagnose.blame.suspects import items_of, way_to
from leakhunt.diagnose.finding import Finding, Source, Stack
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.hits import hits_in
from leakhunt.heap.modules import split_installed
from leakhunt.heap.stacks import Act, Frame, Hit

# A line that keeps memory tells more than one that makes it.
ACTS = (Act.ADDED, Act.REPLACED, Act.COUNTED, Act.MADE)
# An item can seem to have stayed when another just like it has taken its place, so one alone is no proof.
FEWEST_STAYING = 2
STACKS_OF_AN_ACT = 5
# A line with less than this share of what stayed may only have had its items in flight.
SMALLEST_SHARE = 0.05
# What inference offers where it has no one line.
GUESSES = ("may be at", "also at", "called at", "defined at")


def with_measured_lines(heap: Heap, findings: list[Finding]) -> list[Finding]:
    if not (hits := hits_in(heap.snapshot)):
        return findings
    lines = StackLines(heap)
    return [with_hits(lines, finding, _hits_on(heap, finding, hits)) for finding in findings]


def with_hits(lines: StackLines, finding: Finding, by_act: dict[Act, list[Hit]]) -> Finding:
    """The hits are those that have added to this finding."""
    return _with_stacks(lines, finding, [_stacks(lines, act, by_act.get(act, [])) for act in ACTS])


def _hits_on(heap: Heap, finding: Finding, hits: list[Hit]) -> dict[Act, list[Hit]]:
    """By act, those that have added to the finding what it still has."""
    if finding.members is None or not len(finding.members):
        return {}
    snapshot, paths = heap.snapshot, heap.paths
    items = np.array(list({hit.item for hit in hits}), np.uint64)
    rows = kernels.rows_of_few(snapshot.address[items_of(heap, finding)], items)
    stayed = set(items[rows != kernels.ABSENT].tolist())
    holders = np.empty(0, int) if finding.holders is None else finding.holders
    shapes = dict(zip(snapshot.address[holders].tolist(), heap.shapes.of[holders].tolist(), strict=True))
    variables = {
        (int(snapshot.address[paths.parent[obj]]), snapshot.label(paths.parent_edge[obj]).name)
        for obj in way_to(heap, finding)
    }
    added = [hit for hit in hits if hit.act == Act.ADDED and hit.holder in shapes]
    # Other containers of the same objects speak only if the one on the finding's path is silent.
    added = [hit for hit in added if shapes[hit.holder] == heap.shapes.of[holders[0]]] or added
    # The item of an addition cannot always be told, so it is insisted on only where some were seen to leave.
    staying = [hit for hit in added if hit.item]
    if any(hit.act == Act.REMOVED and hit.holder in shapes for hit in hits):
        added = staying if len(staying) >= FEWEST_STAYING else []
    elif finding.may_be_emptied:
        added = staying or added
    found = {
        Act.ADDED: added,
        Act.REPLACED: [hit for hit in hits if hit.act == Act.REPLACED and (hit.holder, hit.variable) in variables],
    }
    for act in (Act.COUNTED, Act.MADE):
        of_members = [hit for hit in hits if hit.act == act and hit.item in stayed]
        found[act] = of_members if len({hit.item for hit in of_members}) >= FEWEST_STAYING else []
    return found


def _stacks(lines: StackLines, act: Act, hits: list[Hit]) -> list[Stack]:
    """Several lines may each have taken a reference to one object, and then each has that object in its share."""
    if act == Act.COUNTED:
        hits = list({(hit.item, lines.blamed(hit.stack)): hit for hit in hits[::-1]}.values())[::-1]
        count = total = len({hit.item for hit in hits})
    else:
        count, total = len(hits), sum(hit.amount for hit in hits)
    amounts: dict[Source | None, Counter[tuple[Frame, ...]]] = defaultdict(Counter)
    for hit in hits:
        amounts[lines.blamed(hit.stack)][hit.stack] += hit.amount
    stacks = []
    for source, each in amounts.items():
        ((frames, _),) = each.most_common(1)
        stacks.append(Stack(act, each.total() / total, count, source, frames, lines.inside(frames)))
    stacks.sort(key=lambda stack: -stack.share)
    stacks = stacks[:1] + [each for each in stacks[1:STACKS_OF_AN_ACT] if each.share >= SMALLEST_SHARE]
    # Of lines that so few hits cannot tell apart, the user's own comes first, and then the one nearest to the hit.
    tied = [each for each in stacks if _is_tied(stacks[0], each)]
    tied.sort(key=lambda stack: (not lines.is_users(stack.source), any(frame.line for frame in stack.inside)))
    return tied + stacks[len(tied) :]


def _is_tied(first: Stack, other: Stack) -> bool:
    """Whether their shares are within two standard errors, and a factor of two, of each other."""
    is_within_error = (first.share - other.share) ** 2 <= 4 * (first.share + other.share) / first.out_of
    return is_within_error and 2 * other.share >= first.share


def _with_stacks(lines: StackLines, finding: Finding, by_act: list[list[Stack]]) -> Finding:
    """The user's line comes before a library's. Where objects are made tells less than a line that keeps them."""
    leading, stacks = [each[0] for each in by_act if each], [stack for each in by_act for stack in each]
    # An installed package that was seen to add in a job of its own belies a guess at the user's line.
    is_belied = any(each.act == Act.ADDED and each.source and split_installed(each.source.filename) for each in leading)
    is_inferred = lines.is_users(finding.source) and not is_belied
    of_user = [each for each in leading if lines.is_users(each.source) and not (is_inferred and each.act == Act.MADE)]
    best = next(iter(of_user if of_user or is_inferred else leading), None)
    if not (best and best.source):
        return replace(finding, stacks=stacks)
    return replace(
        finding,
        source=best.source,
        source_basis="measured",
        stacks=sorted(stacks, key=lambda stack: stack.act != best.act),
        evidence=[each for each in finding.evidence if not (of_user and each.topic in GUESSES)],
    )
