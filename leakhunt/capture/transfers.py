"""Has a thread finish a write that was cut short by stopping it.

To a blocked write that has sent some of its bytes, a stop is as a signal: it returns early, and `python -u` drops the
rest. Nothing tells from outside that a running thread is in one. So afterwards the thread is pointed at the same call
for the rest, and returns from that through a signal frame that has the full count. It needs no tracer for either.
"""

import os
import socket
import stat
import struct
from contextlib import suppress

from leakhunt.capture.arch import processor
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.ptrace import Tracee
from leakhunt.capture.linux.threads import has_stack_room

# For each call that can be finished, which of its arguments has the flags of a socket.
FLAGS_ARGUMENT = {"write": None, "writev": None, "sendto": 3, "sendmsg": 2, "recvfrom": 3}
TRANSFERS = {processor.SYSTEM_CALLS[name]: name for name in FLAGS_ARGUMENT}
VECTOR = struct.Struct("<QQ")  # struct iovec
MESSAGE = struct.Struct("<16xQQ24x")  # struct msghdr, with only its vectors


def may_be_cut_short(system_call: int | None, arguments: list[int]) -> bool:
    if system_call not in TRANSFERS:
        return False
    name = TRANSFERS[system_call]
    flags = 0 if (index := FLAGS_ARGUMENT[name]) is None else arguments[index]
    if name == "recvfrom" and flags & (socket.MSG_WAITALL | socket.MSG_PEEK) != socket.MSG_WAITALL:
        return False
    return not flags & socket.MSG_DONTWAIT


def finish_if_cut_short(interpreter: Interpreter, tracee: Tracee) -> None:
    """For a thread that has just been stopped, and not by a signal of its own. It does so when it is let go."""
    registers = tracee.registers
    arguments = registers.system_call_arguments
    if registers.result <= 0 or not may_be_cut_short(registers.system_call, arguments):
        return
    with suppress(OSError):  # another thread has closed the descriptor, or unmapped the buffer
        rest = _without_first(registers.result, _buffers(interpreter, TRANSFERS[registers.system_call], arguments))
        if rest and _blocks(interpreter.pid, arguments[0]) and _can_return_by_frame(interpreter, tracee):
            _redirect(interpreter, tracee, rest)


def _buffers(interpreter: Interpreter, name: str, arguments: list[int]) -> list[tuple[int, int]]:
    memory, (address, count) = interpreter.memory, arguments[1:3]
    if name == "sendmsg":
        address, count = memory.unpack(MESSAGE.format, address)
    elif name != "writev":
        return [(address, count)]
    return list(VECTOR.iter_unpack(memory.read(address, count * VECTOR.size)))


def _without_first(done: int, buffers: list[tuple[int, int]]) -> list[tuple[int, int]]:
    rest = []
    for address, size in buffers:
        skipped = min(done, size)
        done -= skipped
        if skipped < size:
            rest.append((address + skipped, size - skipped))
    return rest


def _blocks(pid: int, descriptor: int) -> bool:
    """A short count from a file, or from a descriptor that does not block, is none of leakhunt's doing."""
    flags = int(procfs.status(pid, f"fdinfo/{descriptor}")["flags"], 8)
    return not flags & os.O_NONBLOCK and not stat.S_ISREG(os.stat(f"/proc/{pid}/fd/{descriptor}").st_mode)


def _can_return_by_frame(interpreter: Interpreter, tracee: Tracee) -> bool:
    """Other runtimes, such as Go's, make their own system calls on stacks that have no room for one."""
    pid, registers = interpreter.pid, tracee.registers
    return (
        any(image.runs(registers.instruction) for image in interpreter.libc)
        and has_stack_room(procfs.mappings(pid), registers.stack)
        and not processor.has_shadow_stack(procfs.status(pid, f"task/{tracee.thread}/status"))
    )


def _redirect(interpreter: Interpreter, tracee: Tracee, rest: list[tuple[int, int]]) -> None:
    calls, sigreturns = map(interpreter.find_in_libc, (processor.CALL_AND_RETURN_CODE, processor.SIGRETURN_CODE))
    if not (calls and sigreturns):
        return
    registers, blocked = tracee.registers, tracee.blocked_signals
    name, arguments = TRANSFERS[registers.system_call], registers.system_call_arguments
    finished = registers.returning(registers.result + sum(size for _, size in rest))
    stack, frame = processor.signal_frame(finished, tracee.extended_state, blocked, sigreturns[0])
    # Only a handler could overwrite what lies below the frame, and none will run.
    vectors = b"".join(VECTOR.pack(*buffer) for buffer in rest)
    message = stack - len(vectors) - MESSAGE.size
    interpreter.memory.write(message, MESSAGE.pack(message + MESSAGE.size, len(rest)) + vectors + frame)
    changed = {"sendmsg": (message, arguments[2]), "writev": (message + MESSAGE.size, len(rest))}
    arguments[1:3] = changed.get(name, rest[0])
    tracee.registers = registers.repeating_system_call(arguments, calls[0], stack)
    # A handler would cut the rest short too, which the frame could not tell. So it runs after the write.
    tracee.blocked_signals = blocked | int(procfs.status(interpreter.pid)["SigCgt"], 16)
