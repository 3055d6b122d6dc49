"""How much memory this process has in use, by counters that take microseconds to read."""

import ctypes
import gc
import importlib.util
import os
import posix
import re
import sys
import tracemalloc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from time import perf_counter
from typing import Any, NamedTuple

from leakhunt.errors import LeakhuntError
from leakhunt.gate.measure.platforms import require_platform

# In bytes. pymalloc's statistics take about 4 kB of text.
STATISTICS_SIZE = 8192
# Finalizers may make new garbage in every collection, so settling the heap stops after this many.
MOST_COLLECTIONS = 3
# The field of /proc/self/statm that has the pages of data and stack.
DATA_PAGES = 5
IN_BLOCKS = re.compile(rb"bytes in allocated blocks\s*=\s*([\d,]+)")
IN_ARENAS = re.compile(rb"bytes/arena\s*=\s*([\d,]+)")
IS_FREE_THREADED = "t" in getattr(sys, "abiflags", "")


class Counters(NamedTuple):
    blocks: int  # handed out by Python's allocator: about one for each object
    small: int  # bytes in pymalloc, which also sees a short list or buffer get longer
    allocated: int  # bytes in pymalloc and malloc together
    # Bytes of private, writable address space, without pymalloc's arenas. Those come and go a megabyte at a time, and
    # `small` has what is in them.
    mapped: int

    @property
    def in_malloc(self) -> int:
        return self.allocated - self.small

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


def _own_library() -> ctypes.PyDLL:
    if not (spec := importlib.util.find_spec("leakhunt.gate.measure._thread_cache")):
        raise LeakhuntError("leakhunt's C parts are not built.", "Install it again with `pip install .`")
    return ctypes.PyDLL(str(spec.origin))


class Meter:
    def __init__(self) -> None:
        pointer, size = ctypes.c_void_p, ctypes.c_size_t
        self._fill_thread_cache = _own_library().fill_thread_cache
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
        small, in_arenas = self._in_pymalloc()
        return Counters(sys.getallocatedblocks(), small, small + self.in_malloc(), self._mapped() - in_arenas)

    def _in_pymalloc(self) -> tuple[int, int]:
        """The bytes of its blocks and of its arenas. sys._debugmallocstats() has both, but only prints to stderr."""
        if IS_FREE_THREADED:
            return tracemalloc.get_traced_memory()[0], 0
        self._rewind(self._stream)
        if not (self._print_statistics and self._print_statistics(self._stream)):
            return 0, 0
        self._flush(self._stream)
        return self._figure(IN_BLOCKS), self._figure(IN_ARENAS)

    def _figure(self, pattern: re.Pattern[bytes]) -> int:
        found = pattern.search(self._text.value)
        return int(found[1].replace(b",", b"")) if found else 0

    def in_malloc(self) -> int:
        if not self._mallinfo:
            return 0
        # The chunks in glibc's thread cache count as in use, and would look like a leak as it slowly fills.
        self._fill_thread_cache()
        info = self._mallinfo()
        return int(info.uordblks + info.hblkhd)

    def _mapped(self) -> int:
        return int(_words_of("/proc/self/statm")[DATA_PAGES]) * os.sysconf("SC_PAGESIZE")


def _words_of(path: str) -> list[bytes]:
    """A test may have replaced `open` and the functions of `os`, but hardly those of the module behind them."""
    descriptor = posix.open(path, posix.O_RDONLY)
    try:
        return posix.read(descriptor, 256).split()
    finally:
        posix.close(descriptor)


@cache
def meter() -> Meter:
    require_platform()
    return Meter()


def open_files() -> int:
    return len(posix.listdir("/proc/self/fd"))


def threads() -> int:
    """All that the kernel has, since a thread frees its last memory after Python has ceased to count it."""
    return posix.stat("/proc/self/task").st_nlink - 2


def undisturbed_seconds() -> float:
    """A clock that stops while this thread waits for a processor, so that a busy machine repeats code as often."""
    try:
        waited = int(_words_of("/proc/thread-self/schedstat")[1]) / 1e9
    except OSError:  # the kernel keeps no such figure
        waited = 0
    return perf_counter() - waited


def settle() -> None:
    """Frees what would go by itself: garbage, free lists, and the names that the method cache keeps."""
    # Most garbage is new. With that gone, one slow look at the whole heap is usually enough.
    if not IS_FREE_THREADED:  # there, every collection looks at the whole heap
        gc.collect(1)
    # What one collection frees can make more garbage, such as the value of a weak key.
    for _ in range(MOST_COLLECTIONS):
        if not gc.collect():
            break
    # This comes last, since finalizers look names up too.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()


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


def all_tracked_objects() -> list[Any]:
    """For use while the older objects are frozen."""
    with thawed():
        return gc.get_objects()


@contextmanager
def thawed() -> Iterator[None]:
    """Undoes `only_new_objects_collected` for a while. The collector neither lists nor frees what is frozen."""
    gc.unfreeze()
    try:
        yield
    finally:
        gc.freeze()
