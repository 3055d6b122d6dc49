"""Where a check can run."""

import sys
import sysconfig

from leakhunt.capture.arch import PROCESSOR_NAMES, can_capture, processor
from leakhunt.errors import LeakhuntError

NEEDS = f"64-bit CPython on Linux {PROCESSOR_NAMES}, the latter with glibc"


def can_check() -> bool:
    """The counters work on other platforms too, but without snapshots a check could never find a leak."""
    is_on_musl = (sysconfig.get_config_var("HOST_GNU_TYPE") or "").endswith("musl")
    if is_on_musl and not processor.LAYOUTS_HOLD_FOR_MUSL:
        return False
    return can_capture() and sys.implementation.name == "cpython" and sys.maxsize == 2**63 - 1


def require_platform() -> None:
    if not can_check():
        raise LeakhuntError(f"Checking for leaks needs {NEEDS}.", "Run the check there, as in a container.")
