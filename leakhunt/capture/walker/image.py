"""The stub: the walker's code, as a flat image that runs at any address."""

import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from leakhunt.capture.arch import processor
from leakhunt.capture.cpython.interpreter import Interpreter

IMAGE = Path(__file__).with_name("stub.bin")


class Stub(NamedTuple):
    """All but the first are offsets from its start. in_target/stub.ld has them in its header."""

    code: bytes
    launch: int
    run_helper: int
    fault_limit: int
    size: int  # with its globals, which follow the code


def stub_for(interpreter: Interpreter, find: Callable[[str], int]) -> Stub:
    """With the addresses of what it uses from the target: the words of `struct imports`, in runtime/system.h."""
    code = bytearray(IMAGE.read_bytes())
    launch, run_helper, imports, names, fault_limit, size = struct.unpack_from("<6I", code)
    always, free_threaded, fields = map(str.split, code[names : code.index(0, names)].decode().split(";"))
    words = [
        *map(find, always),
        *(find(name) if interpreter.is_free_threaded else 0 for name in free_threaded),
        *(interpreter.layout[name] for name in fields),
        processor.PAGE_SIZE,
        processor.END_OF_MEMORY,
    ]
    struct.pack_into(f"<{len(words)}q", code, imports, *words)
    return Stub(bytes(code), launch, run_helper, fault_limit, size)
