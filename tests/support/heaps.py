"""Makes snapshots of a made-up CPython process, from ordinary Python objects. No process is started.

    program = Program(items=[])
    for _ in program.rounds(8):
        program.main.items += blobs(50)
    (finding,) = program.diagnose().findings

A snapshot has what the program's own modules lead to. An instance of any other module's class refers to nothing.
"""

import collections
import itertools
import sys
import textwrap
import types
import weakref
from dataclasses import replace

import numpy as np

from leakhunt.diagnose.verdict import Investigation
from leakhunt.heap import roots
from leakhunt.heap.dump import EDGE, Graph, dumped_process
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.labels import Flag, Kind, Label
from leakhunt.heap.snapshot import COLUMNS, NO_TEXT, OF_GC_TYPE, Place, Snapshot, Use
from leakhunt.heap.validate import validate

STANDARD_LIBRARY, SITE_PACKAGES, SCRIPT = "/python/lib", "/python/lib/site-packages", "/app/main.py"
SECONDS_A_ROUND = 5.0
SEQUENCES = (list, tuple, set, collections.deque)
STRONG = Flag.SEEN | Flag.OWNS
HEADER_SIZE, REFERENCE_SIZE = 56, 8
HAS_GC, MADE_AT_RUN_TIME = 1 << 14, 1 << 9  # in type.__flags__


def blobs(count, size=2000):
    """Different objects, each of which takes exactly `size` bytes."""
    return [bytes(size) for _ in range(count)]


class Block:
    """A block of malloc's. Whatever refers to it does so by a word that may be a pointer."""

    def __init__(self, size, *pointees):
        self.size, self.pointees = size, list(pointees)


class StaticData(dict):
    """The C variables of the process, each by a name such as "libfoo.so: g_cache"."""


class NativeStacks(list):
    """What the words on the threads' C stacks point to."""


class Thread(list):
    """Its running frames."""


class RunningFrame(dict):
    """Its local variables."""


class FrameObject(RunningFrame):
    """Before 3.11, a running frame is an object."""


class Program:
    """`source` is run as its script, with `names` as globals."""

    def __init__(self, source="", *, pid=100, **names):
        self.modules, self.snapshots = {}, []
        self.unowned = []  # what no root leads to: dead cycles, and blocks that C code has lost
        self.lost = []  # objects on which C code has a reference count, and no pointer
        self.variables, self.stacks, self.thread = StaticData(), NativeStacks(), Thread()
        self.footprint = collections.Counter()  # resident bytes by Use, besides those of the objects and blocks
        self.collector_is_on = True
        self.process = replace(
            dumped_process("boot", "python", 0.0, pid),
            runtime=None,
            python=".".join(map(str, sys.version_info[:3])),
            malloc="glibc",
            memory_room=10**9,
        )
        self._addresses = {}
        self.load("encodings", file=f"{STANDARD_LIBRARY}/encodings/__init__.py")
        self.main = self.load("__main__", source, SCRIPT, **names)

    def load(self, name, source="", file=None, **names):
        """Adds a module. Unless `file` says otherwise, it is of an installed package."""
        module = self.modules[name] = types.ModuleType(name)
        vars(module).update(names, __file__=file or f"{SITE_PACKAGES}/{name.replace('.', '/')}.py")
        exec(compile(textwrap.dedent(source).lstrip("\n"), module.__file__, "exec"), vars(module))
        return module

    def rounds(self, count):
        """Counts from 0, and takes a snapshot after each pass of the loop."""
        for number in range(count):
            yield number
            self.snapshot()

    def run(self, work, rounds=8, calls=50):
        for _ in self.rounds(rounds):
            for _ in range(calls):
                work()
        return self

    def snapshot(self):
        now = self.process.uptime + SECONDS_A_ROUND
        self.process = replace(self.process, uptime=now, taken=now)
        self.snapshots.append(_Walk(self).snapshot())
        return self.snapshots[-1]

    def heap(self):
        return Heap(self.snapshot())

    def diagnose(self, clone=None):
        return investigate(self, clone=clone).conclude()

    def address(self, obj):
        """An object keeps its address, and no other is ever given it."""
        return self._addresses.setdefault(id(obj), (16 * (len(self._addresses) + 1), obj))[0]

    def row(self, obj):
        """Its number in the latest snapshot."""
        return self.snapshots[-1].address.tolist().index(self.address(obj))


PSEUDO_OBJECTS = {
    Program: roots.ROOT_TYPE,
    StaticData: roots.STATIC_DATA,
    NativeStacks: roots.NATIVE_STACKS,
    Thread: roots.THREAD,
    RunningFrame: roots.RUNNING_FRAME,
}


def investigate(*programs, clone=None):
    """`clone` comes with each program's last snapshot."""
    investigation = Investigation()
    for program in programs:
        for snapshot in program.snapshots:
            investigation.add(snapshot, clone if snapshot is program.snapshots[-1] else None)
    return investigation


class _Walk:
    """Does for a Program what the walker does for a process. The program itself stands for the root."""

    def __init__(self, program):
        self.program = program
        self.objects, self.rows, self.labels, self.edges = [], {}, {}, []
        for obj in (program, *program.unowned, *program.lost):
            self.row(obj)
        for holder, obj in enumerate(self.objects):  # which grows meanwhile
            for kind, name, target in self.references(obj):
                is_scanned = isinstance(obj, (Block, StaticData, NativeStacks))
                flags = Flag.POSSIBLE if is_scanned or isinstance(target, Block) else STRONG
                flags = Flag(0) if kind == Kind.WEAK else flags
                label = self.labels.setdefault(Label(kind, flags, name), len(self.labels))
                self.edges.append((holder, self.row(target), label))
        self.classes = list(dict.fromkeys([*map(type, self.objects), *(cls for _, cls in self.each(type))]))

    def row(self, obj):
        if id(obj) not in self.rows:
            self.rows[id(obj)] = len(self.objects)
            self.objects.append(obj)
        return self.rows[id(obj)]

    def each(self, cls):
        return [(row, obj) for row, obj in enumerate(self.objects) if isinstance(obj, cls)]

    def is_its_own(self, cls):
        return cls.__module__ in self.program.modules and bool(cls.__flags__ & MADE_AT_RUN_TIME)

    def references(self, obj):
        if obj is self.program:
            yield from ((Kind.MODULE, name, module) for name, module in obj.modules.items())
            yield from [(Kind.ROOT, roots.STATIC_DATA, obj.variables)] if obj.variables else []
            yield from [(Kind.ROOT, roots.NATIVE_STACKS, obj.stacks)] if obj.stacks else []
            yield from [(Kind.ROOT, roots.THREAD, obj.thread)] if obj.thread else []
        elif isinstance(obj, Thread):
            yield from ((Kind.FRAME, None, frame) for frame in obj)
        elif isinstance(obj, RunningFrame):
            yield from ((Kind.LOCAL, name, value) for name, value in obj.items())
        elif isinstance(obj, NativeStacks):
            yield from ((Kind.OPAQUE, None, pointee) for pointee in obj)
        elif isinstance(obj, StaticData):
            yield from ((Kind.STATIC, name, pointee) for name, pointee in obj.items())
        elif isinstance(obj, Block):
            yield from ((Kind.OPAQUE, None, pointee) for pointee in obj.pointees)
        elif isinstance(obj, weakref.ref):
            yield Kind.WEAK, None, obj()
        elif isinstance(obj, dict):
            for key, value in obj.items():
                if key != "__builtins__":
                    yield Kind.VALUE, key if isinstance(key, str) and key.isidentifier() else None, value
                    yield Kind.KEY, None, key
        elif isinstance(obj, SEQUENCES):
            yield from ((Kind.ITEM, None, item) for item in obj)
        elif isinstance(obj, types.ModuleType) and obj in self.program.modules.values():
            yield Kind.NAMESPACE, None, vars(obj)
        elif isinstance(obj, types.FunctionType) and obj.__module__ in self.program.modules:
            yield from _references_of_function(obj)
        elif isinstance(obj, types.MethodType):
            yield from ((Kind.ATTRIBUTE, name, getattr(obj, name)) for name in ("__self__", "__func__"))
        elif isinstance(obj, types.CellType):
            yield Kind.CONTENTS, None, obj.cell_contents
        elif isinstance(obj, type) and self.is_its_own(obj):
            yield Kind.ATTRIBUTE, "__mro__", obj.__mro__
            yield Kind.NAMESPACE, None, dict(vars(obj))
        if self.is_its_own(type(obj)) or isinstance(obj, types.SimpleNamespace):
            yield Kind.CLASS, None, type(obj)
            yield from ((Kind.ATTRIBUTE, name, value) for name, value in vars(obj).items())

    def snapshot(self):
        program, objects = self.program, self.objects
        graph = Graph(
            root_count=1,
            address=np.array([program.address(obj) for obj in objects]),
            size=np.array([_size(obj) for obj in objects]),
            slack=np.zeros(len(objects), int),
            type=np.array([self.classes.index(type(obj)) for obj in objects]),
            type_names=[cls.__name__ for cls in self.classes],
            edges=np.array(self.edges, EDGE),
            labels=list(self.labels),
        )
        dump = graph.as_snapshot(program.process, [])
        columns = {name: getattr(dump, name) for name in COLUMNS} | self.cpython_columns(dump)
        columns = {name: np.array(column, COLUMNS[name]) for name, column in columns.items()}
        resident = int(columns["footprint"].sum())
        process = replace(program.process, rss=resident, anonymous=resident - program.footprint[Use.FILES])
        collector = replace(dump.collector, enabled=program.collector_is_on, thresholds=[700, 10, 10])
        integers = np.array([row << 32 | value for row, value in self.each(int) if 0 < value < 2**30], np.uint64)
        snapshot = Snapshot(process, collector, **columns, integers=integers)
        validate(snapshot)
        return snapshot

    def cpython_columns(self, dump):
        """What a dump of another runtime does not have."""
        texts = {dump.text(number): number for number in range(len(dump.text_ends))}

        def text(string):
            return NO_TEXT if string is None else texts.setdefault(string, len(texts))

        flags = np.array([_flags(obj) for obj in self.objects])
        in_blocks = int(dump.size[flags == Place.NATIVE].sum())
        walked = collections.Counter({Use.OBJECTS: int(dump.size.sum()) - in_blocks, Use.NATIVE: in_blocks})
        modules, deques = self.program.modules.items(), self.each(collections.deque)
        in_c = np.isin(np.arange(len(flags)), [self.row(obj) for obj in self.program.lost])
        columns = {
            "flags": flags,
            "refcount": np.where(flags == Place.NATIVE, 1, dump.refcount + in_c),
            "types": [
                (self.rows.get(id(cls), 0), *map(text, _module_and_name(cls)), 0, 0, self.is_its_own(cls))
                for cls in self.classes
            ],
            "modules": [(self.row(module), text(name), text(module.__file__)) for name, module in modules],
            "bounds": [(row, len(deque), deque.maxlen) for row, deque in deques if deque.maxlen is not None],
            "footprint": [walked[use] + self.program.footprint[use] for use in Use],
            **_code_columns(self.each(types.CodeType), text),
        }
        encoded = [string.encode() for string in texts]
        ends = list(itertools.accumulate(map(len, encoded)))
        return columns | {"text_ends": ends, "text_bytes": list(b"".join(encoded))}


def _references_of_function(function):
    code, defaults = function.__code__, function.__defaults__ or ()
    yield Kind.CODE, None, code
    yield Kind.ATTRIBUTE, "__globals__", function.__globals__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        yield Kind.CELL, name, cell
    for name, default in zip(reversed(code.co_varnames[: code.co_argcount]), reversed(defaults), strict=False):
        yield Kind.DEFAULT, name, default


def _module_and_name(cls):
    made_up = {Block: "native block", FrameObject: "frame", **PSEUDO_OBJECTS}
    return (None, made_up[cls]) if cls in made_up else (cls.__module__, cls.__name__)


def _size(obj):
    """The same on every release. A container has no room to spare."""
    if isinstance(obj, Block):
        return obj.size
    if isinstance(obj, (bytes, bytearray, str)):
        return len(obj)
    return HEADER_SIZE + REFERENCE_SIZE * (len(obj) if isinstance(obj, (dict, *SEQUENCES)) else 0)


def _flags(obj):
    if type(obj) in PSEUDO_OBJECTS:
        return Place.PSEUDO
    if isinstance(obj, Block):
        return Place.NATIVE
    return OF_GC_TYPE if type(obj).__flags__ & HAS_GC else Place.UNTRACKED


def _code_columns(codes, text):
    """The bytecode is as it is in memory, so it shows which lines have run. On 3.10 every function seems to have."""
    rows, all_names, data = [], [], b""
    is_modern = sys.version_info >= (3, 11)
    for row, code in codes:
        cells = [name for name in code.co_cellvars if not (is_modern and name in code.co_varnames)]
        variables = [*code.co_varnames, *cells, *code.co_freevars]
        bytecode = code._co_code_adaptive if is_modern else code.co_code
        fields = {
            "object": row,
            "name_text": text(code.co_name),
            "qualname_text": text(code.co_qualname if is_modern else code.co_name),
            "file_text": text(code.co_filename),
            "first_line": code.co_firstlineno,
            "argument_count": code.co_argcount,
            "local_count": code.co_nlocals,
            "free_count": len(code.co_freevars),
            "first_name": len(all_names),
            "name_count": len(code.co_names),
            "variable_count": len(variables),
            "first_byte": len(data),
            "bytecode_size": len(bytecode),
            "line_table_size": len(code.co_linetable),
            "has_returned": not is_modern,
        }
        rows.append(tuple(fields[name] for name in COLUMNS["codes"].names))
        all_names += map(text, [*code.co_names, *variables])
        data += bytecode + code.co_linetable
    return {"codes": rows, "code_names": all_names, "code_bytes": list(data)}
