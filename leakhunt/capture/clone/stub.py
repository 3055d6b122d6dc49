"""Puts the stub in the target, unless it is there from an earlier capture, and starts it."""

import mmap
import os
import struct
from collections.abc import Callable

from leakhunt.capture.clone.access import Lend, Thread
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.linux import procfs
from leakhunt.capture.walker.image import stub_for
from leakhunt.errors import LeakhuntError

# Where memory is tight: writes the limit on page faults to the given address. See fault_limit.py.
Arm = Callable[[int], None]


def launch(interpreter: Interpreter, lend: Lend, tag: str, patience: float, arm: Arm | None) -> float:
    """Starts a thread named after the six letters of `tag`, which clones the target unless the GIL takes longer than
    `patience` seconds to get. Returns for how many seconds a thread of the target was held.
    """
    stub = stub_for(interpreter, interpreter.find)
    size, installed = stub.size, _find_installed(interpreter, stub.code, stub.size)
    map_memory, unmap_memory = interpreter.find("mmap"), interpreter.find("munmap")
    (request,) = struct.unpack("<q", struct.pack("<6sH", tag.encode(), round(patience * 10) | bool(arm) << 15))

    def start(thread: Thread) -> int:
        base = installed
        if not base:
            # It is never writable for the target: /proc/PID/mem writes through that.
            base = thread.call(
                map_memory, 0, size, mmap.PROT_READ | mmap.PROT_EXEC, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0
            )
            if base < 0:
                return -base
            try:
                interpreter.memory.write(base, stub.code)
            except OSError as error:
                thread.call(unmap_memory, base, size)
                raise LeakhuntError(
                    f"The kernel does not let leakhunt write its stub into process {interpreter.pid}.",
                    "Boot it with proc_mem.force_override=always.",
                ) from error
        if arm:
            arm(base + stub.fault_limit)
        thread.call(base + stub.launch, thread.scratch, request)
        return interpreter.memory.unpack("<i", thread.scratch)[0]

    error, held = lend(interpreter, start)
    if error:
        raise LeakhuntError(
            f"Process {interpreter.pid} cannot start a thread for leakhunt: {os.strerror(error)}.",
            "Check its limits on threads and address space, and whether SELinux denies it executable memory.",
        )
    return held


def _find_installed(interpreter: Interpreter, image: bytes, size: int) -> int | None:
    for mapping in procfs.mappings(interpreter.pid):
        if mapping.permissions == "r-xp" and not mapping.path and mapping.end - mapping.start >= size:
            # The kernel joins it to a like neighbour, such as a JIT's code.
            for base in (mapping.start, mapping.end - size):
                if interpreter.memory.read(base, len(image)) == image:
                    return base
    return None
