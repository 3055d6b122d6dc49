"""The watcher's arithmetic, against the real allocator and the real C++ names."""

import ctypes

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakhunt.capture.cpython.symbols import _demangled
from leakhunt.capture.watch.aims import _sizes_to_watch
from leakhunt.capture.watch.watcher.protocol import Allocations

LIBC = ctypes.CDLL(None)
LIBC.malloc.restype = ctypes.c_void_p


@given(st.integers(0, 23).flatmap(lambda power: st.integers(max(2**power - 4200, 1), 2**power + 100)))
def test_a_request_is_watched_for_when_the_leak_has_the_block_that_it_gets(size):
    block = ctypes.c_void_p(LIBC.malloc(size))
    usable = LIBC.malloc_usable_size(block)
    LIBC.free(block)
    for count in (1, 100):
        assert Allocations(None, *_sizes_to_watch(np.full(count, usable))).has(size)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN3c109alloc_cpuEm", "c10::alloc_cpu"),
        ("_ZNK2at6Tensor5cloneEv", "at::Tensor::clone"),
        ("_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector"),
        ("_ZN5alloc7raw_vec11finish_grow17h0123456789abcdefE", "alloc::raw_vec::finish_grow"),
        ("_Z5parsePKc", "parse"),
        ("_Z5parse5Token", "parse"),
        ("malloc", None),
    ],
)
def test_a_mangled_name_gives_its_qualified_name(symbol, name):
    assert _demangled(symbol) == name
