"""Where a check can run."""

import sys

from leakhunt.capture.arch import PROCESSOR_NAMES, can_capture
from leakhunt.errors import LeakhuntError

NEEDS = f"64-bit CPython on Linux {PROCESSOR_NAMES}"


def can_check() -> bool:
    """The counters work on other platforms too, but without snapshots a check could never find a leak."""
    return can_capture() and sys.implementation.name == "cpython" and sys.maxsize == 2**63 - 1


def require_platform() -> None:
    if not can_check():
        raise LeakhuntError(f"Checking for leaks needs {NEEDS}.", "Run the check there, as in a container.")
