"""Makes one finding of a leak and of what only grows because of it.

growth/merge.py has already joined the holders of the same objects. These have different objects.
"""

from dataclasses import replace

import numpy as np

from leakhunt import units
from leakhunt.diagnose.causes.custody import entrance
from leakhunt.diagnose.finding import Evidence, Finding
from leakhunt.diagnose.kinds import native
from leakhunt.diagnose.kinds.pile import Pile
from leakhunt.diagnose.standing import Standing
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph.following import follow
from leakhunt.heap.graph.holders import type_totals
from leakhunt.heap.labels import Kind

# A companion grows at no more than this share of its leak's rate. A larger one is worth a finding of its own.
MINOR = 0.25
MOST = 0.75
# Two tables gain in step if one gains a whole number of entries for each of the other's, to within this share.
SLIP = 0.05

Found = tuple[Pile, Finding]


def joined(found: list[Found]) -> list[Finding]:
    """Each finding takes in the slower ones that are a part of the same leak."""
    leaks: list[Found] = []
    for pile, finding in sorted(
        found, key=lambda each: (each[1].standing < Standing.GROWING, -each[1].bytes_per_second)
    ):
        number = next((number for number, leak in enumerate(leaks) if _is_part((pile, finding), leak)), None)
        if number is None:
            leaks.append((pile, finding))
        else:
            leaks[number] = leaks[number][0], _with(leaks[number], finding)
    return [finding for _, finding in leaks]


def _is_part(part: Found, whole: Found) -> bool:
    (pile, finding), (whole_pile, whole_finding) = part, whole
    is_minor = finding.bytes_per_second <= MINOR * whole_finding.bytes_per_second
    if finding.kind == whole_finding.kind == "uncollectable":
        return finding.identity == whole_finding.identity
    if finding.kind == whole_finding.kind == "native":
        return _is_the_same_native_leak(part, whole)
    if finding.kind == whole_finding.kind == "retained":
        if pile.situation.replaced and pile.situation.replaced == whole_pile.situation.replaced:
            return _has_the_same_entrance(pile, whole_pile)
        is_related = bool(pile.keepers & whole_pile.keepers) or _has_the_same_entrance(pile, whole_pile)
        if _gains_in_step(pile, whole_pile) and (_has_the_same_keeper(pile, whole_pile) or (is_minor and is_related)):
            return True
    return is_minor and _watches(pile, whole)


def _gains_in_step(first: Pile, second: Pile) -> bool:
    """Each call adds so many entries to each table."""
    fewer, more = sorted((first.gained, second.gained))
    return fewer > 0 and abs(more / fewer - round(more / fewer)) <= SLIP * more / fewer


def _has_the_same_keeper(first: Pile, second: Pile) -> bool:
    """Whether both are tables of one class or module of a library's, in the same one of its instances."""
    if not first.situation.keeper or first.situation.keeper != second.situation.keeper:
        return False
    return first.situation.owner == second.situation.owner


def _has_the_same_entrance(first: Pile, second: Pile) -> bool:
    """Whether both are inner parts of one library object, such as the index and the columns of a data frame."""
    hop = entrance(first.situation)
    are_inner = all(each.situation.replaced or not each.situation.custody.is_users for each in (first, second))
    return bool(hop) and are_inner and hop == entrance(second.situation)


def _watches(pile: Pile, whole: Found) -> bool:
    """Whether it is of weak references to the other's objects, which would go when those did."""
    (watched, finding), heap = whole, pile.situation.heap
    targets = follow(heap.snapshot, pile.members, Kind.WEAK)
    is_watched = np.isin(targets, watched.members if finding.members is None else finding.members)
    if finding.kind == "uncollectable" and watched.situation.c_variable:
        # The objects of a cycle through native memory may be under another of the C variables.
        is_watched |= heap.shapes.below([int(heap.shapes.of[watched.situation.hops[0].obj])])[heap.shapes.of[targets]]
    return bool(is_watched.sum() >= MOST * max(pile.items, 1))


def _is_the_same_native_leak(part: Found, whole: Found) -> bool:
    """Stale pointers give some lost blocks an owner, and one library may list its blocks in several variables."""
    (pile, finding), (whole_pile, whole_finding) = part, whole
    libraries = {(each.situation.c_variable or "").partition(":")[0] for each in (pile, whole_pile)}
    if len(libraries) == 1 and "" not in libraries:
        return _gains_in_step(pile, whole_pile)
    sizes = {total.name for total in whole_finding.types if total.objects >= finding.objects / len(finding.types)}
    is_alike = sum(total.bytes for total in finding.types if total.name in sizes) >= MOST * finding.bytes
    return (
        whole_finding.identity == native.LOST
        and is_alike
        and finding.bytes_per_second <= MINOR * (finding.bytes_per_second + whole_finding.bytes_per_second)
    )


def _with(whole: Found, part: Finding) -> Finding:
    pile, finding = whole
    members = distinct(*(each.members if each.members is not None else pile.members for each in (finding, part)))
    types = type_totals(pile.situation.heap.snapshot, members)
    where = part.path or f"{part.types[0].name} with no owner"
    return replace(
        finding,
        types=types,
        objects=sum(total.objects for total in types),
        bytes=finding.bytes + part.bytes,
        bytes_per_second=finding.bytes_per_second + part.bytes_per_second,
        evidence=[*finding.evidence, Evidence("measured", "also in", f"{where}, {units.size(part.bytes)}")],
        members=members,
        holders=np.r_[finding.holders, part.holders] if finding.kind == part.kind == "retained" else finding.holders,
        cuts=None if finding.cuts is None else finding.cuts + (part.cuts or []),
        former_fingerprints=[*finding.former_fingerprints, part.fingerprint, *part.former_fingerprints],
    )
