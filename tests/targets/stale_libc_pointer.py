"""Keeps a ring of native blocks, and leaves a stale pointer to its far side where libc keeps its own state."""

import ctypes
import struct

from answering import answer

COUNT, SIZE = 200, 3336
libc = ctypes.CDLL(None)
libc.calloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
word_at = ctypes.c_size_t.from_address
owner = bytearray(8)


def ring():
    """Returns the block that is furthest from the owner's."""
    blocks = [libc.calloc(1, SIZE) for _ in range(COUNT)]
    for number, block in enumerate(blocks):
        word_at(block).value, word_at(block + 8).value = blocks[number - 1], blocks[(number + 1) % COUNT]
    struct.pack_into("Q", owner, 0, blocks[0])
    return blocks[COUNT // 2]


def in_a_buffer_of_libc():
    buffer = libc.calloc(1, 256)
    libc.setbuffer(ctypes.c_void_p.in_dll(libc, "stdin"), ctypes.c_void_p(buffer), 256)
    word_at(buffer + 248).value = ring()
    return COUNT


def in_the_arena():
    """The owner lets go too. A chunk that has just been freed links back to the arena's pointer to its top chunk."""
    far_side, freed = ring(), [libc.calloc(1, 60_000) for _ in range(9)][7]
    owner[:] = bytes(8)
    link = word_at(freed + 8)
    libc.free(freed)
    last_remainder = word_at(link.value + 8)  # which malloc only ever compares
    last_remainder.value = far_side + 32
    return COUNT


answer(globals())
