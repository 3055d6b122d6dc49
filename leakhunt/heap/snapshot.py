"""One instant of one process, as columns. An object is its row number, and object 0 is the root.

The walker gets the columns and the enums from here: after a change, run tools/generate_headers.py.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakhunt.heap.arrays import among, distinct, pieces
from leakhunt.heap.code import Code
from leakhunt.heap.labels import Flag, Kind, Label

Array = NDArray[Any]
ROOT = 0
NO_TEXT = -1
DIED = -1  # in place of a sampled length
# The referrers of up to so many objects at a time are remembered. A search takes a sample of each of many shapes.
REMEMBERED_OBJECTS = 5000
# An object's `flags` have its Place in their low bits.
PLACE_MASK, IMMORTAL, FINALIZED, OF_GC_TYPE = 7, 8, 16, 32


class Place(IntEnum):
    """Where the collector keeps an object. 0 to 2 are its generations."""

    FROZEN = 3
    UNTRACKED = 4
    PSEUDO = 5  # no object, but holds some: the root, a thread, a running frame
    NATIVE = 6  # no object, but a block of an allocator's that is in use


class Use(IntEnum):
    """The rows of `footprint`. The first six are resident bytes, as the clone counted them page by page."""

    OBJECTS = 0
    PYMALLOC_FREE = 1  # in a free-threaded build, mimalloc's
    NATIVE = 2
    MALLOC_FREE = 3
    OTHER = 4
    STACKS = 5
    MALLOC_BINNED = 6  # these three are sizes of chunks, resident or not, to compare with mallinfo2
    MALLOC_CACHED = 7
    MALLOC_MAPPED = 8
    FILES = 9  # from here on they are resident bytes as the kernel counts them, which the clone does not send
    SHARED = 10


@dataclass(frozen=True)
class Process:
    pid: int
    started: float  # seconds after boot: with the pid and the boot, this tells it from any other process
    boot: str
    name: str
    python: str
    taken: float  # seconds since the epoch
    uptime: float  # the same instant on a clock that is never set
    rss: int
    anonymous: int  # resident or swapped memory that is backed by no file
    pause_ms: float
    unreadable_objects: int
    malloc: str  # whose it is: glibc, musl, jemalloc, tcmalloc, mimalloc or unknown
    memory_limit: int | None  # of its tightest cgroup
    memory_room: int  # how much more it could have taken, under that limit and on the machine
    runtime: str | None = None  # for a dump of another runtime, its name and version; `python` is then "0.0.0"
    local_user: int | None = None  # its user, if it saw the same files as leakhunt did
    is_free_threaded: bool = False
    hunted_with: int | None = None  # the pid that a hunt was given, for this process and the others that it covered
    planned_seconds: float = 0.0  # a timed hunt's `--for`
    app: list[str] = field(default_factory=list, hash=False)  # installed packages that are the user's own code
    method: str = "clone"  # how it was read: copy, clone, core, or dump for another runtime's
    doubt: str | None = None  # sentences on what may be wrong in the snapshot, or is missing from it
    peak_rss: int = 0  # the highest that RSS has been, or 0 if that is not known

    @property
    def identity(self) -> tuple[str, int, float]:
        return self.boot, self.pid, self.started

    @property
    def was_running(self) -> bool:
        """A dump or a core tells neither the process's age nor how much memory it had left."""
        return not self.runtime and self.method != "core"

    @property
    def interpreter(self) -> str:
        return self.runtime or f"CPython {self.python}{'t' if self.is_free_threaded else ''}"


@dataclass(frozen=True)
class Collector:
    enabled: bool
    debug: int
    collecting: bool
    thresholds: list[int]
    counts: list[int]
    statistics: list[list[int]]  # for each generation: collections, collected, uncollectable
    long_lived_total: int | None  # None on the incremental collector
    long_lived_pending: int | None  # None on the free-threaded one too
    work_to_do: int | None  # only on the incremental collector


def column(dtype: str) -> Any:
    return field(metadata={"dtype": np.dtype(dtype), "is_walked": True})


def row_of(names: str) -> np.dtype[Any]:
    return np.dtype([(name, "<i8") for name in names.split()])


def table(names: str) -> Any:
    """A field called `object` is a row of the object columns. One that ends in `text` is a text number."""
    return field(metadata={"dtype": row_of(names), "is_walked": True})


def sampled(names: str) -> Any:
    """A table that the walk does not send, and that is empty unless a hunt fills it in."""
    return field(default_factory=lambda: np.empty(0, row_of(names)), metadata={"dtype": row_of(names)})


@dataclass(eq=False)
class Snapshot:
    process: Process
    collector: Collector

    address: Array = column("<u8")
    size: Array = column("<i8")
    type: Array = column("<u4")
    refcount: Array = column("<u4")
    flags: Array = column("u1")
    edge_start: Array = column("<u4")  # an object's edges run from its entry to the next one's
    edge_target: Array = column("<u4")
    edge_label: Array = column("<u4")

    labels: Array = table("kind flags text")
    types: Array = table("object module_text name_text has_tp_del header_size is_python_class")
    modules: Array = table("object name_text file_text")
    slack: Array = table("object bytes")  # the part of its size that a buffer has not used yet
    bounds: Array = table("object length limit")  # of a deque, an lru_cache or an array; -1 is no limit
    calls: Array = table("object offset")  # of a thread's frame: the byte of its bytecode that it has reached
    values: Array = table("object text")  # only with --values
    codes: Array = table(
        "object name_text qualname_text file_text first_line argument_count local_count free_count"
        " first_name name_count variable_count first_byte bytecode_size line_table_size has_returned"
    )  # `has_returned` is known only before 3.11
    buffers: Array = table("object address")  # the small blocks that an object owns besides its own
    arenas: Array = table("base first_empty_pool next_usable")
    pools: Array = table("address arena size_class next_offset chain_length next")
    free_blocks: Array = column("<u2")  # each pool's chain, as offsets in it
    footprint: Array = column("<i8")
    code_names: Array = column("<i4")  # texts: each code's names, then its variables
    code_bytes: Array = column("u1")  # each code's bytecode, then its line table
    text_ends: Array = column("<i8")
    text_bytes: Array = column("u1")

    # What a hunt sampled since its last snapshot, slot by slot: the least RSS and lengths, and the CPU time used.
    samples: Array = sampled("microseconds rss cpu_microseconds")
    lengths: Array = sampled("microseconds address least added removed")  # a row only where one has changed
    # The limits found for containers that grew. `room` is in entries, and an inferred limit has a file and a line.
    limits: Array = sampled("object length limit room file_text line")
    # What a hunt's watchpoints have seen so far: see heap/stacks.py. A native frame has -1 for its line.
    hits: Array = sampled("act first_frame frame_count amount holder variable_text item")
    frames: Array = sampled("file_text line function_text")
    # The installed packages of which a module is loaded, with a row for each file or folder that is theirs alone.
    packages: Array = sampled("path_text name_text version_text")

    # This is no column, so that it is never saved. Each word has an int's row in its high half, and its value below.
    integers: Array = field(default_factory=lambda: np.empty(0, np.uint64), repr=False)

    def __len__(self) -> int:
        return len(self.address)

    @cached_property
    def place(self) -> Array:
        return self.flags & PLACE_MASK

    @cached_property
    def object_count(self) -> int:
        return int(np.count_nonzero(self.is_object))

    @cached_property
    def object_bytes(self) -> int:
        return int(self.size.sum() - self.size[self.place == Place.NATIVE].sum())

    @property
    def is_object(self) -> Array:
        mask: Array = self.place < Place.PSEUDO
        return mask

    def signed_refcounts(self) -> Array:
        """A copy to reckon with. An immortal object's count would read as negative, and is capped."""
        counts: Array = np.minimum(self.refcount, 2**31 - 1).view(np.int32)
        return counts

    @property
    def release(self) -> tuple[int, int, int]:
        major, minor, patch = map(int, self.process.python.split("."))
        return major, minor, patch

    def text(self, number: int) -> str | None:
        if number == NO_TEXT:
            return None
        start = self.text_ends.item(number - 1) if number else 0
        return str(self.text_bytes.data[start : self.text_ends.item(number)], errors="replace")

    def texts(self, numbers: Array) -> list[str | None]:
        """`text` for many at once, which is several times as fast."""
        raw, ends = self.text_bytes.data, np.concatenate([[0], self.text_ends])
        spans = zip(numbers.tolist(), ends[numbers].tolist(), ends[numbers + 1].tolist(), strict=True)
        return [None if number == NO_TEXT else str(raw[start:end], "utf-8", "replace") for number, start, end in spans]

    def add_texts(self, texts: Iterable[str | None]) -> dict[str | None, int]:
        """Returns their numbers."""
        encoded = {text: text.encode(errors="replace") for text in texts if text is not None}
        numbers: dict[str | None, int] = {text: len(self.text_ends) + at for at, text in enumerate(encoded)}
        ends = len(self.text_bytes) + np.cumsum(list(map(len, encoded.values())), dtype=np.int64)
        self.text_bytes = np.append(self.text_bytes, np.frombuffer(b"".join(encoded.values()), np.uint8))
        self.text_ends = np.append(self.text_ends, ends)
        return numbers | {None: NO_TEXT}

    @cached_property
    def type_names(self) -> list[str]:
        names = [name or "?" for name in self.texts(self.types["name_text"])]
        pairs = zip(self.texts(self.types["module_text"]), names, strict=True)
        return [name if module in (None, "builtins") else f"{module}.{name}" for module, name in pairs]

    def type_name(self, obj: int) -> str:
        return self.type_names[int(self.type[obj])]

    def of_types(self, *names: str) -> Array:
        """A mask of the objects whose type has one of these names."""
        return self.are_of_types(slice(None), *names)

    def one_of_each_type(self, objects: Array) -> Array:
        """The first of each, in the order of the types. `np.unique` would sort them, in several times their memory."""
        firsts = np.full(len(self.types), -1)
        firsts[self.type[objects[::-1]]] = objects[::-1]
        return firsts[firsts >= 0]

    def are_of_types(self, objects: Array | slice, *names: str) -> Array:
        """`of_types(*names)[objects]`, without a pass over the whole heap."""
        numbers = [number for name in names for number in self._type_numbers.get(name, ())]
        return among(numbers, len(self.types))(self.type[objects])

    @cached_property
    def _type_numbers(self) -> dict[str, list[int]]:
        numbers: dict[str, list[int]] = {}
        for number, name in enumerate(self.type_names):
            numbers.setdefault(name, []).append(number)
        return numbers

    @cached_property
    def class_names(self) -> dict[int, str]:
        """The name of each object that is a class."""
        return {obj: name for obj, name in zip(self.types["object"].tolist(), self.type_names, strict=True) if obj}

    def class_of(self, obj: int) -> int:
        return int(self.types["object"][self.type[obj]])

    def bases(self, cls: int) -> list[int]:
        """A class and all that it inherits from."""
        if cls not in self._known_bases:
            order = self.referent(cls, Kind.ATTRIBUTE, "__mro__")
            self._known_bases[cls] = list(self.referents(order, Kind.ITEM)) if order else [cls]
        return self._known_bases[cls]

    @cached_property
    def _known_bases(self) -> dict[int, list[int]]:
        return {}

    def base_names(self, obj: int) -> set[str | None]:
        """The names of all the classes that an object is an instance of."""
        return {self.type_name(obj), *map(self.class_names.get, self.bases(self.class_of(obj)))}

    def label(self, edge: int) -> Label:
        if (label := self._known_labels.get(number := self.edge_label.item(edge))) is None:
            kind, flags, text = self.labels.item(number)
            label = self._known_labels[number] = Label(Kind(kind), Flag(flags), self.text(text))
        return label

    @cached_property
    def _known_labels(self) -> dict[int, Label]:
        return {}

    def labels_with(self, flags: Flag) -> Array:
        """A mask of the labels that have all these flags."""
        mask: Array = self.labels["flags"] & flags == flags
        return mask

    def edges(self, obj: int) -> range:
        return range(self.edge_start[obj], self.edge_start[obj + 1])

    def edges_of(self, objects: Array) -> Array:
        """All the edges of many objects, in their order."""
        starts = self.edge_start[objects].astype(np.int64)
        counts = self.edge_start[objects + 1] - starts
        edges: Array = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        return edges

    def edges_to(self, objects: Array) -> Array:
        """All the edges that lead to any of these objects. This reads every edge, unless it has done so for them."""
        if len(objects) > REMEMBERED_OBJECTS:
            return self._find_edges_to(objects)
        known = self._known_referrers
        if new := list(set(objects.tolist()) - known.keys()):
            edges = self._find_edges_to(np.array(new))
            edges = edges[np.argsort(self.edge_target[edges], kind="stable")]
            new.sort()
            known |= zip(new, np.split(edges, self.edge_target[edges].searchsorted(new[1:])), strict=True)
        return distinct(np.empty(0, np.int64), *map(known.__getitem__, objects.tolist()))

    def _find_edges_to(self, objects: Array) -> Array:
        is_wanted, targets = among(objects, len(self)), self.edge_target
        found = (piece.start + np.flatnonzero(is_wanted(targets[piece])) for piece in pieces(len(targets)))
        return np.concatenate([np.empty(0, np.intp), *found])

    @cached_property
    def _known_referrers(self) -> dict[int, Array]:
        """A diagnosis asks about the same few objects again and again."""
        return {}

    def holder_of(self, edges: Array) -> Array:
        return np.searchsorted(self.edge_start, edges.astype(self.edge_start.dtype), side="right") - 1

    @cached_property
    def _label_kinds(self) -> Array:
        return self.labels["kind"].copy()

    def kinds(self, edges: Array) -> Array:
        return np.asarray(self._label_kinds[self.edge_label[edges]])

    def referents(self, obj: int, kind: Kind, name: str | None = None) -> Iterator[int]:
        """The targets of an object's edges of one kind, and of one name if that is given."""
        start, end = self.edge_start[obj : obj + 2].tolist()
        for edge in (start + (self._label_kinds.take(self.edge_label[start:end]) == int(kind)).nonzero()[0]).tolist():
            if name is None or self.label(edge).name == name:
                yield self.edge_target.item(edge)

    def referent(self, obj: int, kind: Kind, name: str | None = None) -> int | None:
        return next(self.referents(obj, kind, name), None)

    def root(self, name: str) -> int | None:
        return self.referent(ROOT, Kind.ROOT, name)

    @cached_property
    def _code_rows(self) -> dict[int, int]:
        return {obj: row for row, obj in enumerate(self.codes["object"].tolist())}

    def code(self, obj: int) -> Code | None:
        """The code of a code object, or of the function, frame or generator that runs it."""
        row = self._code_rows.get(obj if obj in self._code_rows else self.referent(obj, Kind.CODE) or ROOT)
        if row is None:
            return None
        at = dict(zip(self.codes.dtype.names or (), self.codes[row].tolist(), strict=True))
        numbers = self.code_names[at["first_name"] :][: at["name_count"] + at["variable_count"]]
        names = tuple(self.text(number) or "?" for number in numbers.tolist())
        data = self.code_bytes[at["first_byte"] :][: at["bytecode_size"] + at["line_table_size"]].tobytes()
        return Code(
            name=self.text(at["name_text"]) or "?",
            qualname=self.text(at["qualname_text"]) or "?",
            filename=self.text(at["file_text"]) or "?",
            first_line=at["first_line"],
            argument_count=at["argument_count"],
            names=names[: at["name_count"]],
            variables=names[at["name_count"] :],
            local_count=at["local_count"],
            free_count=at["free_count"],
            bytecode=data[: at["bytecode_size"]],
            line_table=data[at["bytecode_size"] :],
        )

    def count(self, obj: int) -> int | None:
        """The value of an int from 1 to below 2^30. A snapshot that was read from a file has none."""
        words = self.integers[np.searchsorted(self.integers, np.uint64(obj << 32)) :][:1].tolist()
        return next((word - (obj << 32) for word in words if word >> 32 == obj), None)

    def value(self, obj: int) -> str | None:
        """A short str, bytes or int as Python would write it, if the snapshot was taken with --values."""
        for number in self.values["text"][self.values["object"] == obj][:1].tolist():
            text = self.text(number) or ""
            if self.type_name(obj) == "bytes":
                return repr(text.encode("latin-1", "replace"))
            return text if {"int", "bool"} & self.base_names(obj) else repr(text)
        return None


COLUMNS: dict[str, np.dtype[Any]] = {each.name: each.metadata["dtype"] for each in fields(Snapshot) if each.metadata}
WALKED = {each.name: COLUMNS[each.name] for each in fields(Snapshot) if each.metadata.get("is_walked")}
