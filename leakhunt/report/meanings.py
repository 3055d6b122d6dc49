"""A line for each row of the tables of memory and of the collector, for a reader who does not have the manual."""

from leakhunt.diagnose import footprint
from leakhunt.heap.snapshot import Snapshot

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
ONE_GENERATION = (
    "A free-threaded build keeps all that it tracks in one generation, and every collection examines it whole."
)
OF_POPULATIONS = {
    "generation 0": "New objects that can refer to others. The collector examines them most often.",
    "generation 1": "Objects that have survived a collection.",
    "generation 2": "Long-lived objects, which are seldom examined. Garbage here waits longest.",
    "frozen": "Objects that gc.freeze() has hidden from the collector, as servers do before a fork.",
    "untracked": "Objects that the collector ignores, such as strings. Their reference counts free them.",
    "immortal, among those": "Objects that are never freed, such as None. They count in the rows above too.",
}


def of_populations(snapshot: Snapshot) -> dict[str, str]:
    """The free-threaded and the incremental collector do not age objects from one generation to the next."""
    older = ("generation 1", "generation 2")
    if snapshot.process.is_free_threaded:
        return OF_POPULATIONS | {"generation 0": ONE_GENERATION} | dict.fromkeys(older, "This build does not use it.")
    if snapshot.collector.work_to_do is not None:
        return OF_POPULATIONS | dict.fromkeys(older, "One of two lists of older objects, examined a part at a time.")
    return OF_POPULATIONS


def of_counters(snapshot: Snapshot) -> str:
    sentences = ["Generation 0 counts objects made less those freed, and is due when that passes its threshold."]
    if not snapshot.process.is_free_threaded and snapshot.collector.work_to_do is None:
        sentences.append("The others count collections of the one before. The last also waits to grow by a quarter.")
    return " ".join([*sentences, "Runs and Freed are collections and objects since the process began."])
