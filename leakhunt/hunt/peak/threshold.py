"""What `--above` waits for: an RSS, or a share of a memory limit."""

import os
from typing import NamedTuple

from leakhunt import units
from leakhunt.capture.copy.room import SHARED_RESERVE
from leakhunt.capture.linux.memory_limits import limits_of

# A copy and its analysis take up to this many times the process's RSS. So can the pages that a clone keeps.
ROOM_FOR_A_SNAPSHOT = 2


class Above(NamedTuple):
    bytes: int = 0
    share: float = 0.0

    def __str__(self) -> str:
        return units.size(self.bytes) if self.bytes else f"{self.share * 100:g}%"


class Limits:
    def __init__(self, pid: int) -> None:
        self._limits = limits_of(pid, os.getpid())

    def describe(self, above: Above) -> str:
        return (
            f"RSS is above {above}"
            if above.bytes
            else f"it is above {above} of {min(self._limits, key=lambda each: each.limit)}"
        )

    def gap_to(self, above: Above, height: int) -> int:
        """In bytes. A limit counts all that is under it, as the OOM killer does, but for the cache of files."""
        if above.bytes:
            return above.bytes - height
        return min(each.room() - round((1 - above.share) * each.limit) for each in self._limits)

    def gap_to_last_chance(self, height: int) -> int:
        """How much the process may grow before a snapshot no longer fits under a limit that leakhunt is under too."""
        room = min(each.room() for each in self._limits if each.is_shared) - SHARED_RESERVE
        return (room - ROOM_FOR_A_SNAPSHOT * height) // (1 + ROOM_FOR_A_SNAPSHOT)

    def is_roomy(self, height: int) -> bool:
        """Whether two instants can be held while the process goes on growing."""
        enough = SHARED_RESERVE + (1 + ROOM_FOR_A_SNAPSHOT) * height
        return all(each.room(enough) >= enough for each in self._limits)
