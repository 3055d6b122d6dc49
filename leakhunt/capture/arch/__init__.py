"""All that knows a processor. The rest of leakhunt uses `processor`, and the stub includes processor.h.

Each processor has a module and a header here, named as `platform.machine()` names it. A second one would copy the
names in x86_64.py and x86_64.h, and be chosen below and in processor.h. setup.py builds the stub wherever it finds
such a header.
"""

import platform

from leakhunt.capture.arch import x86_64
from leakhunt.errors import LeakhuntError

processor = x86_64


def can_capture() -> bool:
    return (platform.system(), platform.machine()) == ("Linux", processor.MACHINE)


def require_platform() -> None:
    if not can_capture():
        raise LeakhuntError("Attaching needs Linux on x86-64.", "Take snapshots there; they can be read anywhere.")
