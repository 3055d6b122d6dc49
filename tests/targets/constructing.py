"""Waits inside __init__. From 3.13 the frame below that is a shim, which CPython fills in only partly."""

from answering import answer


class Waiting:
    def __init__(self, waits):
        if waits:
            answer({})


def construct(waits):
    Waiting(waits)


def litter():
    """Leaves pointers to unmapped memory where the shim will be."""
    a = b = c = d = e = f = g = h = i = j = k = m = n = o = p = q = bytes(100_000_000)  # noqa: F841


for _ in range(1000):  # until the call is specialised
    construct(False)
litter()
construct(True)
