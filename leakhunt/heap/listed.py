"""A Python process as `leakhunt ps` lists it, before any snapshot."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ListedProcess:
    pid: int
    parent: int
    user: str
    python: str | None
    rss: int
    program: str  # its script or module, without the arguments
    attachable: bool
    reason: str | None  # why it cannot be attached to
