"""A list is halfway off the collector's list: the one before it skips it, but the one after still points back to it."""

import ctypes
import gc
import sys

GC_HEAD, FLAG_BITS = 16, 3


def word(address):
    return ctypes.c_uint64.from_address(address)


gc.disable()
lists = [[number] for number in range(1000)]
head = id(lists[-50]) - GC_HEAD
word(word(head + 8).value & ~FLAG_BITS).value = word(head).value
print(id(lists[-50]), flush=True)
sys.stdin.read()
