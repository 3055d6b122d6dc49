"""Reads the Python stack of a stopped thread from outside. It takes only addresses, which a snapshot can then name."""

import struct
from typing import NamedTuple

from leakhunt.capture.cpython.gil import gil_address
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.cpython.layouts import ABSENT

# The thread waits while its frames are read, for about 3 microseconds each. The innermost ones tell most.
DEPTH_LIMIT = 128
# The list of threads changes as it is read, and could then seem to have no end.
THREAD_LIMIT = 10_000
WORD, INT = struct.Struct("<Q"), struct.Struct("<i")
TAG_BITS = 3  # from 3.14 a frame's references are tagged


class Call(NamedTuple):
    code: int  # the address of a code object
    offset: int  # of the current instruction in its bytecode, in bytes


class Loop(NamedTuple):
    """One call of the evaluation loop, from C. From 3.11 it runs the Python calls that it makes itself."""

    calls: tuple[Call, ...]  # innermost first
    address: int | None  # from 3.12 it has a frame on the C stack


PythonStack = tuple[Loop, ...]  # innermost first


class StackReader:
    def __init__(self, interpreter: Interpreter) -> None:
        self._layout, self._memory = interpreter.layout, interpreter.memory
        self._threads = interpreter.state + self._layout["interpreter_threads"]
        self._gil_holder = self._threads if interpreter.is_free_threaded else gil_address(interpreter)

    def read(self, ident: int) -> PythonStack:
        """`ident` is the thread's pthread_self(). A thread that C code has started may have no Python stack."""
        layout, loops, calls = self._layout, list[Loop](), list[Call]()
        frame = self._innermost_frame(thread) if (thread := self._thread_state(ident)) else 0
        for _ in range(DEPTH_LIMIT):
            if not frame:
                break
            fields = self._memory.read(frame, layout["frame_variables"])
            is_of_loop = layout["minor"] >= 12 and fields[layout["frame_owner"]] > layout["owner_frame_object"]
            if not is_of_loop:
                calls.append(self._call(fields))
            # Up to 3.10 each frame has a loop of its own. 3.11 marks a loop's first in the byte before the owner.
            if is_of_loop or layout["minor"] <= 10 or (layout["minor"] == 11 and fields[layout["frame_owner"] - 1]):
                loops.append(Loop(tuple(calls), frame if is_of_loop else None))
                calls = []
            (frame,) = WORD.unpack_from(fields, layout["frame_previous"])
        return tuple(loop for loop in (*loops, Loop(tuple(calls), None)) if loop.calls)

    def _thread_state(self, ident: int) -> int:
        """It is nearly always the one that holds the GIL."""
        layout, word = self._layout, self._memory.word
        if (holder := word(self._gil_holder)) and word(holder + layout["thread_ident"]) == ident:
            return holder
        thread = word(self._threads)
        for _ in range(THREAD_LIMIT):
            if not thread or word(thread + layout["thread_ident"]) == ident:
                return thread
            thread = word(thread + layout["thread_next"])
        return 0

    def _innermost_frame(self, thread: int) -> int:
        layout, word = self._layout, self._memory.word
        if layout["thread_frame"] == ABSENT:
            return word(word(thread + layout["thread_cframe"]) + layout["cframe_frame"])
        return word(thread + layout["thread_frame"])

    def _call(self, fields: bytes) -> Call:
        layout = self._layout
        code = WORD.unpack_from(fields, layout["frame_code"])[0] & ~TAG_BITS
        if layout["minor"] <= 10:  # 3.9 counts bytes, and 3.10 instructions
            (position,) = INT.unpack_from(fields, layout["frame_instruction"])
            return Call(code, position * (layout["minor"] - 8))
        bytecode = code + layout["sizeof_code"]
        if layout["frame_copy_index"] != ABSENT:  # a free-threaded build gives each thread a copy
            (index,) = INT.unpack_from(fields, layout["frame_copy_index"])
            bytecode = self._memory.word(
                self._memory.word(code + layout["code_copies"]) + layout["copies_items"] + WORD.size * index
            )
        return Call(code, WORD.unpack_from(fields, layout["frame_instruction"])[0] - bytecode)
