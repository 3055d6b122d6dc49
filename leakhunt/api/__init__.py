"""leakhunt for the process that it runs in. Everything here is also an attribute of `leakhunt`."""

from leakhunt.api.assertions import LeakError, Watch, assert_no_leaks, no_cycles, no_leaks, repeats, watch
from leakhunt.api.views import HeapView, Holders, snapshot, why

__all__ = [
    "HeapView",
    "Holders",
    "LeakError",
    "Watch",
    "assert_no_leaks",
    "no_cycles",
    "no_leaks",
    "repeats",
    "snapshot",
    "watch",
    "why",
]
