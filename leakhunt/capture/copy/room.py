"""Whether a copy fits where leakhunt runs. The target may be under some of the same limits."""

import os
import time

from leakhunt import units
from leakhunt.capture.linux.memory_limits import LOOK_EVERY_SECONDS, RESERVE, MemoryLimit, limits_of
from leakhunt.errors import LeakhuntError

# Under a limit that the target shares, this much is left for it: what it can fault in between two looks, ten times.
SHARED_RESERVE = 100_000_000


class NoRoom(LeakhuntError):
    pass


class Room:
    def __init__(self, subject: str, target: int | None) -> None:
        """`subject` names the target in a sentence. A core has no pid to share a limit with."""
        self._subject, self._is_live, self._next_look = subject, target is not None, 0.0
        self._limits = limits_of(os.getpid(), target or os.getpid())

    def shortage(self, size: int) -> NoRoom | None:
        for limit in self._limits:
            is_shared = limit.is_shared and self._is_live
            needed = size + (SHARED_RESERVE if is_shared else RESERVE)
            if (room := limit.room(needed)) < needed:
                whose = " It shares that with the process, and gave up rather than get it killed." if is_shared else ""
                return NoRoom(
                    f"A copy of {self._subject} needs {units.size(needed)} free, and leakhunt is within"
                    f" {units.size(max(room, 0))} of {limit}.{whose}",
                    self._remedy(limit),
                )
        return None

    def _remedy(self, limit: MemoryLimit) -> str:
        if limit.cgroup and limit.is_shared and self._is_live:
            return "Run leakhunt from outside its container: on the host, or in another that shares its processes."
        if limit.cgroup:
            return "Run leakhunt on the host, or in a container with a higher limit."
        if self._is_live:
            return "Write a core file with `gcore`, and read that on a machine with more memory."
        return "Read it on a machine with more memory."

    def require(self, size: int) -> None:
        if shortage := self.shortage(size):
            raise shortage

    def watch(self, size: int = 0) -> None:
        if time.monotonic() >= self._next_look:
            self.require(size)
            self._next_look = time.monotonic() + LOOK_EVERY_SECONDS
