"""All that knows a processor. The rest of leakhunt uses `processor`, and the stub includes processor.h.

Each processor has a module and a header here, named as `platform.machine()` names it, and all give the same names.
Only x86_64.py can also borrow a thread, so the code that does that imports it by name.
"""

import platform
from typing import TYPE_CHECKING

from leakhunt.capture.arch import aarch64, x86_64
from leakhunt.errors import LeakhuntError

PROCESSORS = (x86_64, aarch64)
PROCESSOR_NAMES = "x86-64 or aarch64"

# mypy cannot follow a choice between modules. A unit test holds the others to the names that are used of this one.
if TYPE_CHECKING or platform.machine() != aarch64.MACHINE:  # noqa: SIM108
    processor = x86_64
else:
    processor = aarch64


def can_capture() -> bool:
    return (platform.system(), platform.machine()) == ("Linux", processor.MACHINE)


def require_platform() -> None:
    if not can_capture():
        raise LeakhuntError(
            f"Attaching needs Linux on {PROCESSOR_NAMES}.", "Take snapshots there; they can be read anywhere."
        )
