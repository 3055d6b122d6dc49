"""A line for each row of the tables of memory and of the collector, for a reader who does not have the manual."""

from leakhunt.diagnose import footprint

UNEXPLAINED = "unexplained"
OF_MEMORY = {
    footprint.OBJECTS: "Objects that the program can still reach, with their buffers.",
    footprint.GARBAGE: "Objects that nothing reaches any more, but that refer to each other.",
    footprint.PYMALLOC_FREE: "Free space that Python's allocator keeps for new small objects.",
    footprint.MIMALLOC_FREE: "Free space that Python's allocator keeps for new objects.",
    footprint.NATIVE: "Blocks that C code has allocated and not freed, outside any object.",
    footprint.MALLOC_FREE: "Freed blocks that the C allocator has not given back to the system.",
    footprint.OTHER: "Private memory of neither allocator, such as a library's own pools.",
    footprint.STACKS: "The C stack of each thread.",
    footprint.FILES: "The interpreter, its libraries and mapped files. Processes can share most of it.",
    footprint.SHARED: "Shared mappings and files in tmpfs. It counts in each process that uses it.",
    UNEXPLAINED: "What the other rows leave of RSS. It may be slightly negative.",
    # These are the rows of another runtime's dump.
    "live slots": "Slots of the objects that the program can still reach.",
    "garbage slots": "Slots of dead objects, which the next collection frees.",
    "free slots": "Room for new objects, in pages that the runtime keeps.",
    "page headers and padding": "The part of each page that is no slot.",
    "live objects' data outside the pages": "The contents of objects that are too large for their slots.",
}
OF_POPULATIONS = {
    "generation 0": "New objects that can refer to others. The collector examines them most often.",
    "generation 1": "Objects that have survived a collection.",
    "generation 2": "Long-lived objects, which are seldom examined. Garbage here waits longest.",
    "frozen": "Objects that gc.freeze() has hidden from the collector, as servers do before a fork.",
    "untracked": "Objects that the collector ignores, such as strings. Their reference counts free them.",
    "immortal, among those": "Objects that are never freed, such as None. They count in the rows above too.",
}
# These collectors do not age objects from one generation to the next.
IN_THE_INCREMENTAL_COLLECTOR = dict.fromkeys(
    ("generation 1", "generation 2"), "One of the two lists of older objects, which are examined a part at a time."
)
IN_THE_FREE_THREADED_COLLECTOR = {
    "generation 0": "A free-threaded build keeps all that it tracks here, and every collection examines it whole.",
    **dict.fromkeys(("generation 1", "generation 2"), "A free-threaded build does not use it."),
}
