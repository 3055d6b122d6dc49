"""Prints where this interpreter keeps its headers, then the offsets in structs that no header has."""

import collections
import functools
import gc
import sys
import sysconfig

MARK = 1_234_567


def offset_of(word: int, holder: object) -> int:
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        memory.seek(id(holder))
        return memory.read(type(holder).__basicsize__).index(word.to_bytes(8, sys.byteorder))


cached = functools.lru_cache(maxsize=MARK)(abs)
entries = next(held for held in gc.get_referents(cached) if held == {})
print(*sys.version_info[1:3], sysconfig.get_path("include"))
print("deque_maxlen", offset_of(MARK, collections.deque(maxlen=MARK)))
print("lru_maxsize", offset_of(MARK, cached))
print("lru_cache", offset_of(id(entries), cached))
