"""Puts the stub in the target, unless it is there from an earlier capture, and starts it."""

import ctypes
import mmap
import os
import struct
from pathlib import Path

from leakhunt.capture import procfs
from leakhunt.capture.borrow import Borrowed, with_borrowed_thread
from leakhunt.capture.interpreter import Interpreter
from leakhunt.errors import LeakhuntError

IMAGE = Path(__file__).with_name("stub.bin")


class OwnThread:
    """Stands in for a borrowed thread where a process looks at itself, which needs no ptrace."""

    def __init__(self) -> None:
        self._word = ctypes.c_long()
        self.scratch = ctypes.addressof(self._word)

    def call(self, function: int, *arguments: int) -> int:
        return int(ctypes.CFUNCTYPE(ctypes.c_long, *[ctypes.c_long] * len(arguments))(function)(*arguments))


def launch(interpreter: Interpreter, tag: str, patience: float) -> float:
    """Starts a thread named after the six letters of `tag`, which clones the target unless the GIL takes longer than
    `patience` seconds to get. Returns for how many seconds a thread of the target was held.
    """
    image = bytearray(IMAGE.read_bytes())
    entry, imports, names, size = struct.unpack_from("<4I", image)
    addresses = [interpreter.find(name) for name in image[names : image.index(0, names)].decode().split()]
    struct.pack_into(f"<{len(addresses)}Q", image, imports, *addresses)
    installed = _find_installed(interpreter, bytes(image), size)
    map_memory = interpreter.find("mmap")
    (request,) = struct.unpack("<q", struct.pack("<6sH", tag.encode(), round(patience * 10)))

    def start(thread: Borrowed | OwnThread) -> int:
        base = installed
        if not base:
            # It is never writable for the target: /proc/PID/mem writes through that.
            base = thread.call(
                map_memory, 0, size, mmap.PROT_READ | mmap.PROT_EXEC, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0
            )
            if base < 0:
                return -base
            interpreter.memory.write(base, bytes(image))
        thread.call(base + entry, thread.scratch, request)
        return interpreter.memory.unpack("<i", thread.scratch)[0]

    error, held = (
        (start(OwnThread()), 0.0) if interpreter.pid == os.getpid() else with_borrowed_thread(interpreter, start)
    )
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
