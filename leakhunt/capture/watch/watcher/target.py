"""What the probes read of the target. A stopped thread's C stack is only copied, and is unwound when none waits."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from leakhunt.capture.arch import processor
from leakhunt.capture.cpython.elf import loaded_images
from leakhunt.capture.cpython.frames import Call, Loop, PythonStack, StackReader
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.cpython.unwind import Unwinder

# In bytes. The deepest libraries, such as PyTorch, use about half of this between Python and malloc.
STACK_COPIED = 32 * 1024
# An object has many references taken and given back, and for those a copy that is quicker has to do.
BRIEF_COPY = 8 * 1024


class Stacks(NamedTuple):
    python: PythonStack
    registers: list[int]
    copy: bytes


class Target:
    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter, self._memory, self._reader = interpreter, interpreter.memory, StackReader(interpreter)
        self._unwinder = Unwinder(interpreter.memory, list(loaded_images(interpreter.pid, interpreter.memory)))
        self._loop = interpreter.find("_PyEval_EvalFrameDefault")
        self._interpreters = {image.path for image in (interpreter.python, interpreter.executable) if image}

    def peek(self, address: int, size: int) -> bytes:
        """Nothing, where the memory has been unmapped."""
        with suppress(OSError):
            return self._memory.read(address, size)
        return b""

    def word(self, address: int) -> int:
        return int.from_bytes(self.peek(address, 8), "little")

    def type_of(self, obj: int) -> int:
        return self.word(obj + self.interpreter.layout["object_type"])

    def python_stack(self, registers: processor.Registers) -> PythonStack:
        return self._reader.read(registers.thread_pointer - self.interpreter.thread_pointer_offset)

    def stacks(self, registers: processor.Registers, is_brief: bool = False) -> Stacks:
        copy = self._memory.read_up_to(registers.stack, BRIEF_COPY if is_brief else STACK_COPIED)
        return Stacks(self.python_stack(registers), registers.numbered, copy)

    def whole_stack(self, stacks: Stacks) -> tuple[Call | int, ...]:
        """Innermost first: the Python calls, and between them the instructions that are not the interpreter's."""
        frames: list[Call | int] = []
        loops = list(stacks.python)
        for call in self._unwinder.calls(stacks.registers, stacks.copy):
            # A compiler may split the loop into several functions.
            if loops and (call.function == self._loop or call.frame_end > (loops[0].address or call.frame_end)):
                frames += loops.pop(0).calls
                if not loops:  # what is further out only starts the thread
                    break
            elif call.image.path not in self._interpreters:
                frames.append(call.instruction)
        return (*frames, *calls_of(loops))


def calls_of(loops: Iterable[Loop]) -> tuple[Call, ...]:
    return tuple(call for loop in loops for call in loop.calls)


def is_live_count(word: int) -> bool:
    """A dead object has 0 in place of its count, or the address of the next free block."""
    return word != 0 and not 1 << 32 <= word <= processor.END_OF_MEMORY
