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


class PythonStack(NamedTuple):
    calls: tuple[Call, ...]  # innermost first
    # From 3.12 the evaluation loop has a frame on the C stack. What is below that on the C stack was called by it.
    loop_at: int | None = None


class StackReader:
    def __init__(self, interpreter: Interpreter) -> None:
        self._layout, self._memory = interpreter.layout, interpreter.memory
        self._threads = interpreter.state + self._layout["interpreter_threads"]
        self._gil_holder = self._threads if interpreter.is_free_threaded else gil_address(interpreter)

    def read(self, ident: int) -> PythonStack:
        """`ident` is the thread's pthread_self(). A thread that C code has started may have no Python stack."""
        layout, calls, loop_at = self._layout, list[Call](), None
        frame = self._innermost_frame(thread) if (thread := self._thread_state(ident)) else 0
        for _ in range(DEPTH_LIMIT):
            if not frame:
                break
            fields = self._memory.read(frame, layout["frame_variables"])
            if layout["frame_owner"] == ABSENT or fields[layout["frame_owner"]] < layout["owner_frame_object"]:
                calls.append(self._call(fields))
            else:
                loop_at = loop_at or frame
            (frame,) = WORD.unpack_from(fields, layout["frame_previous"])
        return PythonStack(tuple(calls), loop_at)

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
