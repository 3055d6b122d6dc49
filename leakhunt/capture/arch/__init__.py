"""All that knows a processor: a module for leakhunt, and a header for the stub."""

import platform

from leakhunt.errors import LeakhuntError


def can_capture() -> bool:
    return (platform.system(), platform.machine()) == ("Linux", "x86_64")


def require_platform() -> None:
    if not can_capture():
        raise LeakhuntError("Attaching needs Linux on x86-64.", "Take snapshots there; they can be read anywhere.")
