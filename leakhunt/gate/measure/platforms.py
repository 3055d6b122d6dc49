"""Where a check can run. The capture knows too, but it loads numpy, which a clean run never needs."""

import platform
import sys

from leakhunt.errors import LeakhuntError

NEEDS = "64-bit CPython on Linux x86-64"


def can_check() -> bool:
    """The counters work on more, but there a check could only ever pass."""
    found = sys.implementation.name, sys.platform, platform.machine(), sys.maxsize
    return found == ("cpython", "linux", "x86_64", 2**63 - 1)


def require_platform() -> None:
    if not can_check():
        raise LeakhuntError(f"Checking for leaks needs {NEEDS}.", "Run the check there, as in a container.")
