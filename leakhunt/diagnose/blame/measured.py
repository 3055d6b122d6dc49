"""Gives findings the lines that watchpoints saw adding to them."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from leakhunt.diagnose.blame.stack_lines import StackLines
from leakhunt.diagnose.blame.suspects import way_to
from leakhunt.diagnose.finding import Finding, Source, Stack
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.hits import hits_in
from leakhunt.heap.stacks import Act, Frame, Hit

# A line that keeps memory tells more than one that makes it.
ACTS = (Act.ADDED, Act.REPLACED, Act.COUNTED, Act.MADE)
# A block can seem to have stayed when another with the same contents has taken its place, so one alone is no proof.
FEWEST_BLOCKS = 2
STACKS_OF_AN_ACT = 5
# A line with less than this share of what stayed may only have had its items in flight.
SMALLEST_SHARE = 0.05
# What inference offers where it has no one line.
GUESSES = ("may be at", "also at", "called at", "defined at")


def with_measured_lines(heap: Heap, findings: list[Finding]) -> list[Finding]:
    if not (hits := hits_in(heap.snapshot)):
        return findings
    lines = StackLines(heap.paths.modules)
    return [_with_stacks(lines, each, _stacks(lines, _hits_on(heap, each, hits))) for each in findings]


def _hits_on(heap: Heap, finding: Finding, hits: list[Hit]) -> dict[Act, list[Hit]]:
    """By act, those that have added to the finding what it still has."""
    if finding.members is None or not len(finding.members):
        return {}
    snapshot, paths = heap.snapshot, heap.paths
    items = np.array([hit.item for hit in hits], np.uint64)
    stayed = set(items[np.isin(items, snapshot.address[finding.members])].tolist())
    containers = set() if finding.holders is None else set(snapshot.address[finding.holders].tolist())
    variables = {
        (int(snapshot.address[paths.parent[obj]]), snapshot.label(paths.parent_edge[obj]).name)
        for obj in way_to(heap, finding)
    }
    added = [hit for hit in hits if hit.act == Act.ADDED and hit.holder in containers]
    # The item of an addition cannot always be told, so it is asked for only where some may have left.
    if finding.may_be_emptied:
        added = [hit for hit in added if hit.item] or added
    found = {
        Act.ADDED: added,
        Act.REPLACED: [hit for hit in hits if hit.act == Act.REPLACED and (hit.holder, hit.variable) in variables],
    }
    for act in (Act.COUNTED, Act.MADE):
        of_members = [hit for hit in hits if hit.act == act and hit.item in stayed]
        found[act] = of_members if len(of_members) >= FEWEST_BLOCKS else []
    return found


def _stacks(lines: StackLines, by_act: dict[Act, list[Hit]]) -> list[Stack]:
    stacks: list[Stack] = []
    for act in ACTS:
        hits = by_act.get(act, [])
        amounts: dict[Source | None, Counter[tuple[Frame, ...]]] = defaultdict(Counter)
        for hit in hits:
            amounts[lines.blamed(hit.stack)][hit.stack] += hit.amount
        total = sum(hit.amount for hit in hits)
        for source, each in sorted(amounts.items(), key=lambda pair: -pair[1].total())[:STACKS_OF_AN_ACT]:
            if (share := each.total() / total) >= SMALLEST_SHARE or not any(stack.act == act for stack in stacks):
                frames = each.most_common(1)[0][0]
                stacks.append(Stack(act, share, len(hits), source, frames, lines.inside(frames)))
    return stacks


def _with_stacks(lines: StackLines, finding: Finding, stacks: list[Stack]) -> Finding:
    """The user's line comes before a library's. Where objects are made tells less than a line that keeps them."""
    leading = [stack for stack in stacks if stack is next(each for each in stacks if each.act == stack.act)]
    is_inferred = lines.is_users(finding.source)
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
