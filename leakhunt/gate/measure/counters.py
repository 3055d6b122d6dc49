"""How much memory this process has in use, by counters that take microseconds to read."""

import ctypes
import gc
import os
import re
import sys
import tracemalloc
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import repeat
from typing import Any, NamedTuple

from leakhunt.gate.measure.platforms import require_platform

# In bytes. pymalloc's statistics take about 4 kB of text.
STATISTICS_SIZE = 8192
# glibc's thread cache keeps 7 chunks of each of these sizes, so freeing 8 of each fills it.
CACHED_SIZES = [size for size in range(24, 1033, 16) for _ in range(8)]
# In bytes. When a chunk of a cached size is cut from one this large, the rest is too large for the cache.
UNCUT_SIZE = 4096
# The field of /proc/self/statm that has the pages of data and stack.
DATA_PAGES = 5
IN_BLOCKS = re.compile(rb"bytes in allocated blocks\s*=\s*([\d,]+)")
IS_FREE_THREADED = "t" in getattr(sys, "abiflags", "")


class Counters(NamedTuple):
    blocks: int  # handed out by Python's allocator: about one for each object
    small: int  # bytes in pymalloc, which also sees a short list or buffer get longer
    allocated: int  # bytes in pymalloc and malloc together
    mapped: int  # bytes of private, writable address space

    def since(self, earlier: "Counters") -> "Counters":
        return Counters(*(now - then for now, then in zip(self, earlier, strict=True)))


class _MallocInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    )


def c_function(name: str, returns: Any, *arguments: Any) -> Any:
    """A function of libc or the interpreter, or None if there is none. It is called with the GIL held.

    The signature is set on a copy, because the checked code shares those of ctypes.pythonapi.
    """
    try:
        return ctypes.PYFUNCTYPE(returns, *arguments)((name, ctypes.pythonapi))
    except AttributeError:
        return None


class Meter:
    def __init__(self) -> None:
        pointer, size = ctypes.c_void_p, ctypes.c_size_t
        self._malloc = c_function("malloc", pointer, size)
        self._realloc = c_function("realloc", pointer, pointer, size)
        self._free = c_function("free", None, pointer)
        self._rewind = c_function("rewind", None, pointer)
        self._flush = c_function("fflush", ctypes.c_int, pointer)
        self._print_statistics = c_function("_PyObject_DebugMallocStats", ctypes.c_int, pointer)
        # musl, and glibc before 2.33, have none. There only `mapped` sees native memory.
        self._mallinfo = c_function("mallinfo2", _MallocInfo)
        open_memory = c_function("fmemopen", pointer, pointer, size, ctypes.c_char_p)
        self._text = ctypes.create_string_buffer(STATISTICS_SIZE)
        self._stream = open_memory(self._text, STATISTICS_SIZE, b"w")

    def read(self) -> Counters:
        settle()
        small = self._small()
        return Counters(sys.getallocatedblocks(), small, small + self._large(), self._mapped())

    def _small(self) -> int:
        """sys._debugmallocstats() has the same figure, but can only print it to stderr."""
        if IS_FREE_THREADED:
            return tracemalloc.get_traced_memory()[0]
        self._rewind(self._stream)
        if not (self._print_statistics and self._print_statistics(self._stream)):
            return 0
        self._flush(self._stream)
        found = IN_BLOCKS.search(self._text.value)
        return int(found[1].replace(b",", b"")) if found else 0

    def _large(self) -> int:
        if not self._mallinfo:
            return 0
        # The chunks in glibc's thread cache count as in use, and would look like a leak as it slowly fills. So fill it.
        # malloc may give a chunk of the next size up, and so leave a gap that hides a small leak. realloc cuts to size.
        uncut = map(self._malloc, repeat(UNCUT_SIZE, len(CACHED_SIZES)))
        # A deque of no length runs the calls and keeps nothing.
        deque(map(self._free, map(self._realloc, uncut, CACHED_SIZES)), maxlen=0)
        info = self._mallinfo()
        return int(info.uordblks + info.hblkhd)

    def _mapped(self) -> int:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            return int(file.read(256).split()[DATA_PAGES]) * os.sysconf("SC_PAGESIZE")


@cache
def meter() -> Meter:
    require_platform()
    return Meter()


def open_files() -> int:
    return len(os.listdir("/proc/self/fd"))


def settle() -> None:
    """Frees what would go by itself: garbage, free lists, and the names that the method cache keeps."""
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    gc.collect()


@contextmanager
def bytes_counted() -> Iterator[None]:
    """A free-threaded build keeps no total of mimalloc's bytes, so a buffer that grows would go unseen."""
    if not IS_FREE_THREADED or tracemalloc.is_tracing():
        yield
        return
    tracemalloc.start()
    try:
        meter().read()  # tracemalloc keeps a record of each line that it sees, which would look like growth
        yield
    finally:
        tracemalloc.stop()


@contextmanager
def only_new_objects_collected() -> Iterator[None]:
    """Freezes the objects that exist, so that a full collection takes microseconds, however large the heap is."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
