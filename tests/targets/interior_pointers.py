"""Keeps C pointers to every word inside many objects, as a stale stack may, and says where those words are."""

import ctypes
import gc
import random

from answering import answer

# Inside one of these, a length and two items read like a count, a type and a length.
TYPES = (bytes, bytearray, str, int, float, object, complex, range)
tuples = [(kind, *[kind] * more) for kind in TYPES for more in (0, 1, 2, 100)]
others = random.Random(0).sample([each for each in gc.get_objects() if not isinstance(each, (tuple, type))], 1500)
sizes = [(each, each.__sizeof__()) for each in tuples] + [(each, type(each).__basicsize__) for each in others]
inside = [id(each) + offset for each, size in sizes for offset in range(8, size, 8)]
pointers = list(map(ctypes.c_void_p, inside))
answer({}, greeting=inside)
