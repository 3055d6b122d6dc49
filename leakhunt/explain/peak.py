"""What `peak` saw."""

from dataclasses import dataclass
from pathlib import Path

from leakhunt.heap.snapshot import Snapshot


@dataclass(frozen=True)
class Peak:
    snapshot: Snapshot  # the highest
    rss: int  # the true peak, which may have come between two snapshots
    pid: int  # of the process that had it
    earlier_rss: int  # the highest from before the watch began
    readings: list[tuple[float, int]]  # the time after boot, and the RSS of the largest process
    instants: int  # how often the program was copied or cloned
    longest_pause_ms: float
    saved: Path | None
    notes: list[str]

    @property
    def share(self) -> float:
        return self.snapshot.process.rss / self.rss
