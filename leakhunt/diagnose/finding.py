"""One thing that is wrong with a process's memory. The gate's results use it, so importing it must load no numpy."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from leakhunt.diagnose.standing import Standing
from leakhunt.heap.stacks import Act, Frame

if TYPE_CHECKING:
    from leakhunt.heap.graph.cuts import Cut
    from leakhunt.heap.graph.holders import TypeTotal
    from leakhunt.heap.snapshot import Array

FindingKind = Literal["retained", "uncollectable", "refcount", "native", "cycle", "fragmentation"]
# In bytes. A bounded container that will hold more than this is worth a finding all the same.
HARMLESS_WHEN_FULL = 64_000_000


class Source(NamedTuple):
    filename: str
    line: int

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}"


class Stack(NamedTuple):
    """The hits of one act that have one line of the user's in common, or one of a library's if there is none."""

    act: Act
    share: float  # of all that the act added and that stayed
    out_of: int  # the hits of that act, in all its stacks
    source: Source | None  # that line; None in a thread with no Python frames
    frames: tuple[Frame, ...]  # the commonest whole stack, innermost first
    inside: tuple[Frame, ...]  # the telling frames between that line and the hit, outermost first, with short names
    source_text: str | None = None
    innermost_text: str | None = None  # of the innermost Python frame


class Package(NamedTuple):
    name: str
    version: str | None

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name


class Evidence(NamedTuple):
    basis: Literal["measured", "modelled", "inferred"]
    topic: str  # a word or two, which the report shows beside it
    text: str


class Advice(NamedTuple):
    cause: str
    fix: str


class Lead(NamedTuple):
    """Objects that say what a leak is, such as 1,348 of "function on_paid"."""

    name: str
    objects: int
    type: str  # as `Finding.types` names it


class Figures(NamedTuple):
    objects: int
    bytes: int
    arenas: int  # that go back to the system


class CrossCheck(NamedTuple):
    """What giving up a finding's references frees."""

    model: Figures
    real: Figures | None
    agrees: bool | None


@dataclass(frozen=True)
class Finding:
    """A module of kinds/ makes it. Later steps copy it, to add its stacks, cross-check, quotes and packages."""

    kind: FindingKind
    pid: int
    path: str | None
    identity: str  # what makes it the same finding in another run: no address, line or count
    types: list[TypeTotal]
    objects: int
    bytes: int
    bytes_per_second: float
    trend: str  # such as "grew in 4 of 4 intervals"
    advice: Advice
    standing: Standing = Standing.GROWING
    may_be_emptied: bool = False  # items have left its holder, or code could take them out
    is_leak: bool = True  # otherwise it is waste
    is_suspect: bool = False  # the hunt was inconclusive, so it is not proved
    source: Source | None = None
    source_text: str | None = None
    stacks: list[Stack] = field(default_factory=list)  # from watchpoints; the first has `source`, if that was measured
    source_basis: Literal["measured", "inferred"] = "inferred"
    library: str | None = None  # the module that the heap shows to keep it, if that is an installed one
    packages: list[Package] = field(default_factory=list)  # the most responsible first
    evidence: list[Evidence] = field(default_factory=list)
    other_pids: list[int] = field(default_factory=list)
    shape_key: int | None = None  # of the shape that its path ends at, by which a picture finds it in any process
    overhead: int = 0  # the bytes of RSS that its objects take beyond their sizes
    members: Array | None = None  # its objects in the latest snapshot
    holders: Array | None = None  # the objects whose references keep them
    cuts: list[Cut] | None = None  # what would free them; None where the question does not arise
    cross_check: CrossCheck | None = None
    leads: list[Lead] = field(default_factory=list)  # the most telling first
    # Ignore rules and baselines may have been written with these.
    former_path: str | None = None  # as release 0.1.0 spelled it
    former_fingerprints: list[str] = field(default_factory=list)  # of the findings that 0.1.0 made of it or its parts

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.kind, self.identity)

    @property
    def pids(self) -> list[int]:
        return [self.pid, *self.other_pids]

    @property
    def spellings(self) -> list[str]:
        """What a pattern for its path is matched against."""
        return [self.identity, *filter(None, (self.path, self.former_path))]

    def without_heap(self) -> Finding:
        """A copy without the rows of its snapshot, which mean nothing once that is gone."""
        return replace(self, members=None, holders=None, cuts=None)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Finding:
        """The reverse of dataclasses.asdict, for a finding without its heap whose tuples may have become lists."""
        from leakhunt.heap.graph.holders import TypeTotal

        parts: dict[str, Any] = {
            "standing": Standing(data["standing"]),
            "types": [TypeTotal(*each) for each in data["types"]],
            "leads": [Lead(*each) for each in data["leads"]],
            "advice": Advice(*data["advice"]),
            "packages": [Package(*each) for each in data["packages"]],
            "evidence": [Evidence(*each) for each in data["evidence"]],
            "stacks": [_stack_from(*each) for each in data["stacks"]],
        }
        if data["source"]:
            parts["source"] = Source(*data["source"])
        if data["cross_check"]:
            model, real, agrees = data["cross_check"]
            parts["cross_check"] = CrossCheck(Figures(*model), Figures(*real) if real else None, agrees)
        return cls(**data | parts)


def _stack_from(act: int, share: float, out_of: int, source: Any, frames: Any, inside: Any, *texts: str) -> Stack:
    whole, telling = (tuple(Frame(*each) for each in part) for part in (frames, inside))
    return Stack(Act(act), share, out_of, source and Source(*source), whole, telling, *texts)


def fingerprint_of(kind: FindingKind, identity: str) -> str:
    return hashlib.sha256(f"{kind} {identity}".encode(errors="replace")).hexdigest()[:16]
