"""What a check finds, and what the project's policy makes of it. Importing this must load no numpy."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from leakhunt.diagnose.finding import Finding, fingerprint_of

if TYPE_CHECKING:
    from leakhunt.diagnose.verdict import Verdict

Status = Literal["leak", "new", "grown", "known", "ignored", "within budget"]
FAILING = ("leak", "new", "grown")


@dataclass
class Leak:
    finding: Finding
    bytes_per_run: int
    address: int | None = None  # of the holder
    status: Status = "leak"
    remark: str = ""  # why it has that status
    culprit: str | None = None  # for memory with no holder, the package or the function that loses it
    former_holder: str = ""  # as release 0.1.0 named it, which ignore rules and baselines may have

    @property
    def holder(self) -> str:
        return self.finding.identity

    @property
    def kind(self) -> str:
        return self.finding.kind

    @property
    def path(self) -> str:
        return self.finding.path or (self.holder if self.culprit else no_owner(self.holder))

    @property
    def fingerprint(self) -> str:
        """What one culprit loses is one leak, be it objects or blocks."""
        return fingerprint_of("native", self.holder) if self.culprit else self.finding.fingerprint

    @property
    def fails(self) -> bool:
        return self.status in FAILING

    def without_heap(self) -> Leak:
        return replace(self, finding=self.finding.without_heap())


def no_owner(holder: str) -> str:
    return f"{holder}, with no owner"


def each_once(leaks: list[Leak]) -> list[Leak]:
    """Two instances of one class may leak in the same attribute, and a baseline has one size for them."""
    by_fingerprint: dict[str, Leak] = {}
    for leak in leaks:
        if earlier := by_fingerprint.get(leak.fingerprint):
            formers = [*earlier.finding.former_fingerprints, *leak.finding.former_fingerprints]
            finding = replace(earlier.finding, former_fingerprints=formers)
            leak = replace(earlier, finding=finding, bytes_per_run=earlier.bytes_per_run + leak.bytes_per_run)
        by_fingerprint[leak.fingerprint] = leak
    return list(by_fingerprint.values())


@dataclass(frozen=True)
class Budget:
    name: str
    bytes: int
    limit: int

    @property
    def fails(self) -> bool:
        return self.bytes > self.limit


@dataclass
class Result:
    """Of one test or function."""

    subject: str
    verdict: Verdict | Literal["exempt"]  # never "waste", since a check reports only leaks
    runs: int = 0
    is_brief: bool = False  # it had too few runs to find a leak that not every run has
    seconds: float = 0  # that the check took, where it is one of a suite's
    reason: str = ""  # why it was not checked
    is_error: bool = False  # the check was tried and gave no answer, so the subject must not pass
    leaks: list[Leak] = field(default_factory=list)
    budgets: list[Budget] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)  # holders that the baseline has for it, and that grow no more
    snapshots: list[dict[str, Any]] = field(default_factory=list)  # only passed on to the JSON

    def as_dict(self) -> dict[str, Any]:
        """Only built-in types, so that it can go to another process: xdist refuses named tuples and numpy's numbers."""
        return dict(json.loads(json.dumps(asdict(self), default=lambda number: number.item())))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Result:
        leaks = [Leak(**each | {"finding": Finding.from_dict(each["finding"])}) for each in data["leaks"]]
        budgets = [Budget(**each) for each in data["budgets"]]
        return cls(**{**data, "leaks": leaks, "budgets": budgets})

    @property
    def is_checked(self) -> bool:
        return self.verdict in ("clean", "leak")

    @property
    def fails(self) -> bool:
        return any(leak.fails for leak in self.leaks) or any(budget.fails for budget in self.budgets)
