"""Lets stopped threads go, and sees to the end a write of unbuffered output that the stop cut short.

To a blocked transfer that has moved some of its bytes, a stop is as a signal: it returns early. Every caller must
expect that, but `python -u` drops the rest. Nothing tells from outside that a running thread is in such a write.
"""

import os
import socket
import stat
import time
from contextlib import closing, suppress

from leakhunt.capture.arch import processor
from leakhunt.capture.arch.thread import Caller
from leakhunt.capture.cpython.elf import loaded_images
from leakhunt.capture.cpython.interpreter import LIBC
from leakhunt.capture.cpython.unwind import Unwinder
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.buffering import OUTPUT_DESCRIPTORS, is_unbuffered
from leakhunt.capture.linux.ptrace import INTERRUPT_STOP, SYSTEM_CALL_STOP, Request, Tracee

# A reader that takes longer over one write has stalled, and leakhunt does not stay attached for it.
PATIENCE_SECONDS = 2.0
# A thread that has written the rest stands until it is seen, so this is a pause.
POLL_SECONDS = 0.0002
# In bytes: well over the stack that write() uses, and over the code that passes it three arguments and calls it.
STACK_OF_LIBC, CODE_OF_CALL = 1024, 32
# For each call that can be cut short, which of its arguments has the flags of a socket.
FLAGS_ARGUMENT = {"write": None, "writev": None, "sendto": 3, "sendmsg": 2, "recvfrom": 3}
TRANSFERS = {processor.SYSTEM_CALLS[name]: name for name in FLAGS_ARGUMENT}


def may_be_cut_short(system_call: int | None, arguments: list[int]) -> bool:
    if system_call not in TRANSFERS:
        return False
    name = TRANSFERS[system_call]
    flags = 0 if (index := FLAGS_ARGUMENT[name]) is None else arguments[index]
    if name == "recvfrom" and flags & (socket.MSG_WAITALL | socket.MSG_PEEK) != socket.MSG_WAITALL:
        return False
    return not flags & socket.MSG_DONTWAIT


def release_all_but_writers(pid: int, stops: dict[Tracee, int]) -> list[Tracee]:
    """Takes why each thread stopped. Those that it returns are for `finish_writes`."""
    writers = []
    for tracee, stop in stops.items():
        with suppress(ProcessLookupError):  # it has been killed
            if stop == INTERRUPT_STOP and _would_drop_output(pid, tracee):
                writers.append(tracee)
            else:
                tracee.let_go(stop)
    return writers


def _would_drop_output(pid: int, tracee: Tracee) -> bool:
    registers = tracee.registers
    size = registers.system_call_arguments[2]
    if registers.system_call != processor.SYSTEM_CALLS["write"] or not 0 < registers.result < size:
        return False
    with suppress(OSError):  # another thread has closed the descriptor
        descriptor = _descriptor_written(pid, registers) if is_unbuffered(pid) else None
        return descriptor in OUTPUT_DESCRIPTORS and _blocks(pid, descriptor)
    return False


def _descriptor_written(pid: int, registers: processor.Registers) -> int | None:
    def find_caller() -> Caller | None:
        with suppress(OSError), closing(procfs.Memory.of(pid)) as memory:
            unwinder = Unwinder(memory, list(loaded_images(pid, memory)))
            for call in unwinder.calls(registers.numbered, memory.read_up_to(registers.stack, STACK_OF_LIBC)):
                if call.image.find("Py_GetVersion"):
                    return Caller(memory.read(call.instruction + 1 - CODE_OF_CALL, CODE_OF_CALL), call.registers)
                # Only Python's own call is known to be simple enough to read.
                if not LIBC.match(os.path.basename(call.image.path)):
                    break
        return None

    return processor.descriptor_written(registers, find_caller)


def _blocks(pid: int, descriptor: int) -> bool:
    """A short count from a file, or from a descriptor that does not block, is none of leakhunt's doing."""
    flags = int(procfs.status(pid, f"fdinfo/{descriptor}")["flags"], 8)
    return not flags & os.O_NONBLOCK and not stat.S_ISREG(os.stat(f"/proc/{pid}/fd/{descriptor}").st_mode)


def finish_writes(writers: list[Tracee]) -> None:
    """All write at once, so that none stands for another's reader. Each is let go with the count that it reached."""
    writing = {}
    for tracee in writers:
        with suppress(ProcessLookupError):
            if cut := _write_rest(tracee):
                writing[tracee] = cut
    deadline = time.monotonic() + PATIENCE_SECONDS
    while writing:
        time.sleep(POLL_SECONDS)
        is_late = time.monotonic() > deadline
        writing = {tracee: cut for tracee, cut in writing.items() if not _see_out(tracee, cut, is_late)}


def _write_rest(tracee: Tracee) -> processor.Registers | None:
    """Returns the registers as the stop left them, or None if the thread has been let go, as after a signal."""
    cut = tracee.registers
    _, address, size, *_ = cut.system_call_arguments
    if (descriptor := _descriptor_written(tracee.thread, cut)) is None:
        tracee.let_go(INTERRUPT_STOP)
        return None
    tracee.registers = cut.repeating_system_call(descriptor, address + cut.result, size - cut.result)
    tracee.request(Request.SYSTEM_CALL)
    if (stop := tracee.wait(time.monotonic() + PATIENCE_SECONDS)) == SYSTEM_CALL_STOP:
        tracee.request(Request.SYSTEM_CALL)
        return cut
    tracee.registers = cut
    tracee.let_go(stop)
    return None


def _see_out(tracee: Tracee, cut: processor.Registers, is_late: bool) -> bool:
    """Whether the write is over. Whatever ends it, the next stop is at its exit, with any signal still pending."""
    try:
        if is_late:
            tracee.request(Request.INTERRUPT)
        tracee.wait(time.monotonic() + PATIENCE_SECONDS if is_late else 0)
        tracee.registers = cut.returning(cut.result + max(tracee.registers.result, 0))
        tracee.request(Request.DETACH)
    except TimeoutError:
        return is_late  # it is stuck in the kernel, which lets go when the tracer's thread ends
    except ProcessLookupError:
        pass
    return True
