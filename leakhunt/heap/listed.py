"""Processes as the kernel describes them, before any snapshot."""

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


@dataclass(frozen=True)
class Member:
    """One of a process and its descendants."""

    pid: int
    parent: int
    name: str
    rss: int
    private: int  # the part of its RSS that no other process has
    is_fork: bool  # it has not called exec, so it began with its parent's objects


@dataclass(frozen=True)
class FamilyMemory:
    members: list[Member]  # each after its parent
    rss: int  # with each page counted once
