"""odd_heaps.py KIND COUNT: a target for extremes.py. It talks as big_heap.py does, and has its ticking thread."""

import ctypes
import sys

kind, count = sys.argv[1], int(sys.argv[2])
sys.argv[1:] = ["0"]


class Link:
    __slots__ = ("previous",)


def chain():
    head = None
    for _ in range(count):
        link = Link()
        link.previous, head = head, link
    return head


def wide_list():
    return list(range(1000, 1000 + count))


def native_blocks():
    """A linked list in malloc's heap, whose head is in a buffer."""
    malloc = ctypes.CDLL(None).malloc
    malloc.restype = ctypes.c_void_p
    head = 0
    for _ in range(count):
        block = malloc(56)
        ctypes.c_void_p.from_address(block).value, head = head, block
    return bytearray(head.to_bytes(8, sys.byteorder))


held = globals()[kind]()
import big_heap  # noqa: E402, F401
