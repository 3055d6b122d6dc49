"""Takes a stopped thread's stacks. The C stack is only copied then, and is unwound when no thread waits."""

from itertools import takewhile
from typing import NamedTuple

from leakhunt.capture.arch import processor
from leakhunt.capture.cpython.elf import loaded_images
from leakhunt.capture.cpython.frames import PythonStack, StackReader
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.cpython.unwind import NativeCall, Unwinder

# In bytes. The deepest libraries, such as PyTorch, use about half of this between Python and malloc.
STACK_COPIED = 32 * 1024


class Stacks(NamedTuple):
    python: PythonStack
    registers: list[int]
    copy: bytes


class StackTaker:
    def __init__(self, interpreter: Interpreter) -> None:
        self._memory, self._reader = interpreter.memory, StackReader(interpreter)
        self._unwinder = Unwinder(interpreter.memory, list(loaded_images(interpreter.pid, interpreter.memory)))
        self._loop = interpreter.find("_PyEval_EvalFrameDefault")
        self._interpreters = {image.path for image in (interpreter.python, interpreter.executable) if image}

    def python(self, registers: processor.Registers) -> PythonStack:
        return self._reader.read(registers.thread_pointer)

    def both(self, registers: processor.Registers) -> Stacks:
        copy = self._memory.read_up_to(registers.stack, STACK_COPIED)
        return Stacks(self.python(registers), registers.numbered, copy)

    def outside_interpreter(self, stacks: Stacks) -> tuple[int, ...]:
        """The instructions in other libraries, among the C calls that the innermost Python frame has made."""
        loop_at = stacks.python.loop_at

        def is_below_loop(call: NativeCall) -> bool:
            return call.function != self._loop and not (loop_at and call.frame_end > loop_at)

        calls = takewhile(is_below_loop, self._unwinder.calls(stacks.registers, stacks.copy))
        return tuple(call.instruction for call in calls if call.image.path not in self._interpreters)
