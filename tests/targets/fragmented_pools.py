"""Each function takes 100 MB of one kind of memory."""

import ctypes
import gc
import mmap
import struct
import sys
import tempfile
import threading

from answering import answer

SIZE = 100_000_000
libc = ctypes.CDLL(None)
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
kept = []
gc.disable()


def filled(size):
    return ctypes.memset(libc.malloc(size), 1, size)


def blobs(size):
    return [b"." * (size - 33) for _ in range(SIZE // size)]


def objects():
    kept.append(blobs(2000))


def garbage():
    cycle = blobs(2000)
    cycle.append(cycle)


def pymalloc_free():
    kept.append(blobs(400)[::500])


def malloc_in_use():
    for _ in range(SIZE // 5000):
        filled(4992)


def malloc_free():
    for number, block in enumerate([filled(4992) for _ in range(SIZE // 5000)]):
        if number % 200 != 199:
            libc.free(block)


def touched(mapping):
    mapping.write(b"." * SIZE)
    kept.append(mapping)


def other_anonymous():
    touched(mmap.mmap(-1, SIZE, mmap.MAP_PRIVATE))


def shared_memory():
    touched(mmap.mmap(-1, SIZE, mmap.MAP_SHARED))


def files(folder):
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(b"." * SIZE)
        file.flush()
        kept.append(mmap.mmap(file.fileno(), SIZE, prot=mmap.PROT_READ))
        kept[-1].find(b"absent")


def thread_stacks():
    libc.pthread_self.restype = ctypes.c_void_p
    ready = threading.Barrier(21)

    def deep():
        # A thread's descriptor is at the top of its stack, and what it uses is in the first megabyte below that.
        ctypes.memset(libc.pthread_self() - 6_000_000, 1, SIZE // 20)
        ready.wait()
        threading.Event().wait()

    threading.stack_size(8 << 20)
    for _ in range(20):
        threading.Thread(target=deep, daemon=True).start()
    ready.wait()


def never_touched():
    kept.extend([libc.malloc(SIZE), bytes(SIZE), mmap.mmap(-1, SIZE, mmap.MAP_PRIVATE)])


def guarded_stacks(count):
    """Lays the memory out as glibc does from 2.42."""
    install_guard, size = 102, SIZE // int(count) // mmap.PAGESIZE * mmap.PAGESIZE
    other_anonymous()
    for start in range(0, size * int(count), size):
        kept[-1].madvise(install_guard, start, mmap.PAGESIZE)


def pointer(offset, distance):
    """Leaves the only pointer to each of some blocks in a buffer, at this offset and this far into the block."""
    for _ in range(200):
        kept.append(bytearray(64))
        struct.pack_into("Q", kept[-1], int(offset), filled(3336) + int(distance))


def lose_references():
    kept.append(bytearray())
    for _ in range(25_000):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept[-1]))


def imports(*names):
    return [__import__(name).__name__ for name in names] and sys.version


answer(globals())
