"""All that differs between the collectors of CPython's releases."""

from dataclasses import dataclass, replace

Version = tuple[int, ...]
Thresholds = tuple[int, int, int]


@dataclass(frozen=True)
class Rules:
    """The defaults are those of 3.9."""

    thresholds: Thresholds = (700, 10, 10)
    incremental: bool = False  # one young and one old generation, the old one collected a slice at a time
    waits_for_eval_breaker: bool = False  # otherwise a collection runs inside the allocation that made it due
    counts_tracking: bool = False  # otherwise count 0 follows memory, and misses what the free lists serve
    reuses_methods: bool = False  # bound methods have a free list
    has_immortals: bool = False
    tracks_every_dict: bool = False  # otherwise only those that hold a container
    tracks_every_new_tuple: bool = True
    untracks_tuples_first: bool = False  # before the search for garbage, not after it
    clears_plain_weakrefs_last: bool = False  # those without a callback outlast the finalizers


CHANGES: dict[Version, dict[str, object]] = {
    (3, 12, 0): {"waits_for_eval_breaker": True, "has_immortals": True},
    (3, 13, 0): {"thresholds": (2000, 10, 10)},
    (3, 14, 0): {
        "thresholds": (2000, 10, 0),
        "incremental": True,
        "reuses_methods": True,
        "tracks_every_dict": True,
        "untracks_tuples_first": True,
    },
    (3, 14, 1): {"counts_tracking": True, "tracks_every_new_tuple": False},
    (3, 14, 5): {
        "thresholds": (2000, 10, 10),
        "incremental": False,
        "counts_tracking": False,
        "untracks_tuples_first": False,
    },
    (3, 15, 0): {"clears_plain_weakrefs_last": True},
}


def rules_for(version: str | Version) -> Rules:
    """Takes "3.14.2" or (3, 14, 2). The patch release matters: 3.14 alone has three collectors."""
    release = tuple(map(int, version.split("."))) if isinstance(version, str) else version
    rules = Rules()
    for since, changes in CHANGES.items():
        if (*release, 0) >= since:
            rules = replace(rules, **changes)  # type: ignore[arg-type]
    return rules
