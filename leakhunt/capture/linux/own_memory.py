"""Keeps leakhunt's own resident memory close to what it uses."""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
# In bytes. Compared with 4 MB, where numpy starts to ask for huge pages, a hunt takes 8% more time and 20 MB less.
LARGE_BLOCK = 1 << 20


def return_large_blocks_when_freed() -> None:
    """glibc would come to keep blocks of up to 32 MB in its heap, where one round leaves holes that the next misses."""
    _ask_glibc("mallopt", M_MMAP_THRESHOLD, LARGE_BLOCK)
    # It now stops adjusting this too, and would give back and fault in the top of its heap all the time.
    _ask_glibc("mallopt", M_TRIM_THRESHOLD, 4 * LARGE_BLOCK)


def return_free_pages() -> None:
    """Smaller blocks leave holes too, which would add up from round to round."""
    _ask_glibc("malloc_trim", 0)


def _ask_glibc(name: str, *arguments: int) -> None:
    """musl has neither function, and gives memory back by itself."""
    if function := getattr(ctypes.CDLL(None), name, None):
        function(*arguments)
