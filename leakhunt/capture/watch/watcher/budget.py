"""Keeps the time that a target's threads stand still to a small share."""

import time

# Watching may slow a target by 5%. The rest of that goes on caches that have gone cold, and on the scheduler.
SHARE = 0.02
# In seconds, what a stop costs besides the watcher's own time: the trap, the signal, and two wake-ups.
UNSEEN_PER_STOP = 50e-6
# In seconds: the trap alone, which takes longest in a virtual machine.
PER_SILENT_HIT = 20e-6
# In seconds. Unused time is saved up to this much, which is the most that one request can lose.
MOST_SAVED = 0.02


class Budget:
    def __init__(self) -> None:
        self._saved, self._at = MOST_SAVED, time.monotonic()
        self.stops = 0

    def spend(self, seconds: float, stops: int = 0) -> None:
        now = time.monotonic()
        self._saved = min(self._saved + SHARE * (now - self._at), MOST_SAVED) - seconds - UNSEEN_PER_STOP * stops
        self._at, self.stops = now, self.stops + stops

    @property
    def is_spent(self) -> bool:
        return self._saved <= 0

    @property
    def is_low(self) -> bool:
        return self._saved <= MOST_SAVED / 3

    @property
    def seconds_until_full(self) -> float:
        self.spend(0)
        return (MOST_SAVED - self._saved) / SHARE
