"""Sizes, durations and tolerances as people type them."""

import re
from dataclasses import dataclass

from leakhunt import units

SIZE = re.compile(
    r"(?P<number>[1-9]\d{0,2}(?:(?:[,_ ]\d{3})+)|\d+\.?\d*|\.\d+)\s*(?:(?P<prefix>[kmgt])(?P<binary>i)?)?(?:b|bytes?)?"
)
PERCENTAGE = re.compile(r"(\d+\.?\d*)\s*%")
DURATION = re.compile(
    r"(?:(?P<h>N)\s*h(?:ours?|rs?)?)?\s*(?:(?P<m>N)\s*m(?:inutes?|ins?)?)?\s*(?:(?P<s>N)\s*(?:s|seconds?|secs?))?".replace(
        "N", r"\d+\.?\d*|\.\d+"
    )
)
SECONDS_IN = {"h": 3600, "m": 60, "s": 1}
LARGEST = 2**63
# A leak of a few objects per run measures a little differently each time.
ALWAYS_TOLERATED = 16


def parse_size(value: object) -> int:
    """Bytes, from `4096`, `10MB`, `10 MiB` or `1.5g`. Raises ValueError."""
    found = SIZE.fullmatch(" ".join(str(value).lower().split()))
    # 1,500 MB is one and a half megabytes in much of the world.
    if found and not (found["prefix"] and found["number"].count(",") == 1):
        power = "kmgt".index(found["prefix"]) + 1 if found["prefix"] else 0
        size: float = float(re.sub("[,_ ]", "", found["number"])) * (1024 if found["binary"] else 1000) ** power
        if size < LARGEST and (power or size.is_integer()):
            return round(size)
    raise ValueError(f"{value!r} is not a size. Write it like 4096, 10MB, 10 MiB or 1.5g.")


def parse_duration(value: object) -> float:
    """Seconds, from `90s`, `10 min` or `1h30m`. Raises ValueError, also for a bare number, which may mean minutes."""
    found = DURATION.fullmatch(str(value).strip().lower())
    if seconds := sum(float(found[unit] or 0) * scale for unit, scale in SECONDS_IN.items()) if found else 0:
        return seconds
    raise ValueError(f"{value!r} is not a duration above zero. Write it with its unit, like 90s, 10m or 1h30m.")


@dataclass(frozen=True)
class Tolerance:
    """How far a size may move from the baseline's."""

    share: float = 0.0
    bytes: int = 0

    def margin(self, known: int) -> float:
        return max(known * self.share, self.bytes, ALWAYS_TOLERATED)

    def __str__(self) -> str:
        return f"{self.share * 100:g}%" if self.share else units.size(self.bytes)


def parse_tolerance(value: object) -> Tolerance:
    """From `25%` or `2kB`. Raises ValueError, also for a bare number, which could be meant as either."""
    text = str(value).strip()
    if percentage := PERCENTAGE.fullmatch(text):
        return Tolerance(share=float(percentage[1]) / 100)
    if text == "0" or (text[-1:].isalpha() and SIZE.fullmatch(text.lower())):
        return Tolerance(bytes=parse_size(text))
    raise ValueError(f"{value!r} is not a tolerance. Write a percentage like 25%, or a size with its unit like 2kB.")
