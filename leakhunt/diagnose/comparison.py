"""One row of `leakhunt verify`: what the model said, beside what really happened."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    name: str
    model: int | str
    real: int | str
    ok: bool
    note: str = ""  # what was compared, or where the two first differ
