"""Decides when a new height is worth an instant: often enough to be near the peak, and seldom enough to cost little."""

# While RSS climbs, an instant is taken each time it has risen so much. The last then has 87% of even a sharp peak.
STEP = 1.15
# Where RSS stands still, a smaller gain will do.
SMALL_STEP = 1.03
# An instant with less than half of the peak would mislead, so this gain gets one whatever it costs.
LARGE_STEP = 2.0
# RSS stands still if it has moved by less than so many bytes in so many seconds.
STILL_BYTES, STILL_SECONDS = 500_000, 0.1
# Instants may take this share of the program's time, and those for a small gain half of it.
BUDGET = 0.1


class Pace:
    def __init__(self, now: float) -> None:
        """Times are seconds on any one clock."""
        self._began = self._now = self._level_since = now
        self._level, self._was_climbing = 0, False

    def note_height(self, now: float, height: int) -> None:
        self._now = now
        if abs(height - self._level) > STILL_BYTES:
            self._level, self._level_since = height, now

    def note_request(self) -> None:
        self._was_climbing = not self.is_still

    def note_pause(self, seconds: float) -> None:
        """That is no standstill of the program's own."""
        self._level_since += seconds

    @property
    def is_still(self) -> bool:
        return self._now - self._level_since >= STILL_SECONDS

    def is_worth_an_instant(self, height: int, highest: int, spent_seconds: float) -> bool:
        """`highest` is the RSS of the best instant so far."""
        if height >= LARGE_STEP * highest:
            return True
        if height <= highest + STILL_BYTES:
            return False
        is_step = height >= STEP * highest
        # A standstill after a climb is the likeliest peak. And what was still being built at the last instant, as by a
        # comprehension, has a variable's name by now.
        if self.is_still and (is_step or self._was_climbing):
            return True
        allowed = BUDGET * (self._now - self._began)
        if is_step:
            return spent_seconds <= allowed
        return self.is_still and height >= SMALL_STEP * highest and spent_seconds <= allowed / 2
