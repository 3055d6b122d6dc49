"""Fragments pymalloc's pools, and then tells where the next blocks really go."""

import ctypes
import os
import random
import sys

allocate = ctypes.pythonapi.PyObject_Malloc
allocate.restype, allocate.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
generator = random.Random(7)
SIZE, COUNT = 496, 20_000
kept = [bytes(SIZE - 33) for _ in range(60_000)]
for start in generator.sample(range(0, 60_000, 100), 300):
    kept[start : start + generator.randrange(100)] = [None] * generator.randrange(100)
blocks = (ctypes.c_uint64 * COUNT)()
print("ready", flush=True)
os.read(0, 1)
for number in range(COUNT):
    blocks[number] = allocate(SIZE)
print(list(blocks), flush=True)
sys.stdin.read()
