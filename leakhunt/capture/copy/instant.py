"""Judges whether a heap is whole at the instant at which its threads stand, and picks one for the helper to be."""

from dataclasses import replace
from enum import IntEnum, auto

from leakhunt.capture.cpython.gil import attached_threads, thread_states
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.linux.threads import Position
from leakhunt.capture.walker.job import Task
from leakhunt.capture.walker.protocol import Role
from leakhunt.capture.walker.regions import Survey

EVALUATION_LOOP = "_PyEval_EvalFrameDefault"


class Instant(IntEnum):
    """Worst first."""

    COLLECTING = 0  # the collector is moving objects between its lists
    IN_C = auto()  # a thread is in C code that may be halfway through changing an object
    IN_BYTECODE = auto()  # it is within one instruction, so a count may be off by one, which the walk allows for
    WHOLE = auto()  # no thread can touch an object, or the one that can is blocked in a system call

    def doubt(self, interpreter: Interpreter) -> str | None:
        if self == Instant.COLLECTING:
            return "It was read in the middle of a collection, so generations and garbage may be wrong."
        if self == Instant.IN_C:
            return "It was read in the middle of a call to C, so the objects that this was changing may be wrong."
        if self == Instant.IN_BYTECODE and interpreter.is_free_threaded:
            return "It was read in the middle of an instruction, so a few objects may be wrong."
        return None


def judge(interpreter: Interpreter, threads: list[Position]) -> Instant:
    pointers = {_thread_pointer(interpreter, state) for state in attached_threads(interpreter)}
    # /proc does not tell which of the resting threads is which, so any of them may be an attached one.
    is_one_at_rest = bool(pointers - {thread.thread_pointer for thread in threads})
    suspects = [
        thread
        for thread in threads
        if thread.waits_in is None
        and (is_one_at_rest if thread.thread_pointer is None else thread.thread_pointer in pointers)
    ]
    if not suspects:
        return Instant.WHOLE
    layout = interpreter.layout
    if interpreter.memory.unpack("<i", interpreter.state + layout["interpreter_gc"] + layout["gc_collecting"])[0]:
        return Instant.COLLECTING
    loop = interpreter.python.extent_of(EVALUATION_LOOP) or range(0)
    return Instant.IN_BYTECODE if all(thread.instruction in loop for thread in suspects) else Instant.IN_C


def thread_to_be(interpreter: Interpreter) -> tuple[int, int]:
    """Its state and its thread pointer. It is one that is attached already, or else the main thread."""
    states = attached_threads(interpreter) or thread_states(interpreter)
    return (states[-1], _thread_pointer(interpreter, states[-1])) if states else (0, 0)


def as_thread(task: Task, state: int, pointer: int, survey: Survey) -> Task:
    """A thread's variables lie at the top of its stack, but for the main thread's."""
    stacks = [each for each in survey.regions if each.role == Role.STACK and each.live_from > each.mapping.start]
    own = [each for each in stacks if each.mapping.start <= pointer < each.mapping.end]
    main = [each for each in stacks if each.mapping.path == "[stack]"]
    stack = next((each.live_from for each in own + main), 0)
    return replace(task, thread_state=state, thread_pointer=pointer, thread_stack=stack)


def _thread_pointer(interpreter: Interpreter, state: int) -> int:
    return interpreter.memory.word(state + interpreter.layout["thread_ident"]) + interpreter.thread_pointer_offset
