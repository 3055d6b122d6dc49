"""What a check finds, and what the project's policy makes of it. Importing this must load no numpy."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from leakhunt.diagnose.finding import Finding

if TYPE_CHECKING:
    from leakhunt.diagnose.verdict import Verdict

Status = Literal["leak", "new", "grown", "known", "ignored", "within budget"]
FAILING = ("leak", "new", "grown")


@dataclass
class Leak:
    finding: Finding  # without its heap
    bytes_per_run: int
    address: int | None = None  # of the holder
    status: Status = "leak"
    remark: str = ""  # why it has that status
    series_needed: int = 1  # it counts once so many series of snapshots in a row have shown it

    @property
    def holder(self) -> str:
        return self.finding.identity

    @property
    def kind(self) -> str:
        return self.finding.kind

    @property
    def path(self) -> str:
        return self.finding.path or f"{self.holder}, with no owner"

    @property
    def fingerprint(self) -> str:
        return self.finding.fingerprint

    @property
    def fails(self) -> bool:
        return self.status in FAILING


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
