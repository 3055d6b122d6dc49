"""What an edge says about itself. Saved snapshots hold these numbers, so a new member goes last.

The walker gets them from here: after a change, run tools/generate_headers.py.
"""

from enum import IntEnum, IntFlag
from typing import NamedTuple


class Kind(IntEnum):
    OPAQUE = 0  # held in a way that has no name
    ITEM = 1
    KEY = 2  # always follows the edge to its value
    VALUE = 3  # named if its key is a name in the program
    ATTRIBUTE = 4
    NAMESPACE = 5  # the __dict__
    CLASS = 6
    CODE = 7
    LOCAL = 8
    CELL = 9  # from a function straight to one of its cells
    DEFAULT = 10  # from a function straight to one of its defaults
    CONTENTS = 11  # from a cell
    FRAME = 12
    MODULE = 13
    ROOT = 14
    INTERNED = 15
    WEAK = 16  # from a weak reference: holds nothing
    STATIC = 17  # from a C variable, named "library: symbol"


class Flag(IntFlag):
    SEEN = 1  # the collector follows it
    OWNS = 2  # it counts in the target's refcount
    POSSIBLE = 4  # a word that points to the target, and may or may not be a reference


class Label(NamedTuple):
    kind: Kind
    flags: Flag
    name: str | None
