"""Tells what the checked code keeps from what its tools keep. Who holds an object decides, never its type."""

import sys
from weakref import WeakKeyDictionary

import numpy as np

from leakhunt.diagnose.containers import known_limits
from leakhunt.gate.measure.tools import Runner, known_tools
from leakhunt.heap import roots
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.packages import dotted_name, package_of
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.modules import Modules
from leakhunt.heap.snapshot import ROOT, Snapshot


class Tools:
    """The diagnosis sets these bystanders aside before it searches for growth."""

    def __init__(self, runner: Runner) -> None:
        tools = [*known_tools(), *runner.tools]
        self.runner = runner
        self._prefixes = tuple(f"{name}." for tool in tools for name in tool.packages)
        self.record_types = {name for tool in tools for name in tool.record_types}
        self._held_for_tests = {name for tool in tools for name in tool.held_for_tests}
        self._limited_in: WeakKeyDictionary[Snapshot, set[int]] = WeakKeyDictionary()

    def edges(self, snapshot: Snapshot) -> list[int]:
        """Those by which a path enters the tools."""
        of_tools = [self.is_their_name(name) or name in self.record_types for name in snapshot.type_names]
        is_tool = np.array(of_tools).take(snapshot.type)
        is_tool |= np.isin(snapshot.address, np.fromiter(self.runner.plugins, np.uint64))
        inwards = np.flatnonzero(is_tool[snapshot.edge_target])
        modules = [obj for obj, name, _ in snapshot.modules.tolist() if self.is_their_name(snapshot.text(name) or "")]
        edges = np.r_[inwards[~is_tool[snapshot.holder_of(inwards)]], snapshot.edges_of(np.array(modules, int))]
        return list(map(int, edges))

    def disown(self, snapshot: Snapshot, suspects: frozenset[int]) -> None:
        """Cuts the possible edges from their running frames to these addresses, of containers that were seen to grow.

        A spare slot of a frame keeps the address of a value that has died. A list that only C code holds may have
        taken that address, and would pass for a tool's.
        """
        edges = snapshot.edges_of(np.flatnonzero(snapshot.of_types(roots.RUNNING_FRAME)))
        edges = edges[snapshot.labels_with(Flag.POSSIBLE)[snapshot.edge_label[edges]]]
        edges = edges[np.isin(snapshot.address[snapshot.edge_target[edges]], np.fromiter(suspects, np.uint64))]
        for edge, frame in zip(edges.tolist(), snapshot.holder_of(edges).tolist(), strict=True):
            code = snapshot.code(frame)
            if code and self.is_their_name(Modules(snapshot).package_of_file(code.filename) or ""):
                snapshot.edge_target[edge] = ROOT

    def own(self, heap: Heap, holder: int) -> bool:
        """Whether it is in a tool's record, has a tool as its nearest owner up the path, or has a known limit."""
        snapshot, chain = heap.snapshot, heap.paths.ancestry(holder).tolist()
        if holder in self._limited(snapshot):
            return True
        if any(snapshot.type_name(obj) in self.record_types for obj in chain):
            return True
        for obj in reversed(chain):
            if self.has(heap, obj):
                return True
            is_for_tests = _edge_name(heap, obj) in self._held_for_tests
            if is_for_tests or is_owner(heap, obj) or int(snapshot.address[obj]) in self.runner.names:
                return False
        return False

    def _limited(self, snapshot: Snapshot) -> set[int]:
        if snapshot not in self._limited_in:
            self._limited_in[snapshot] = {obj for each in known_limits() for obj in each.containers(snapshot).tolist()}
        return self._limited_in[snapshot]

    def has(self, heap: Heap, obj: int) -> bool:
        """Whether the object is itself a tool, or one of its modules, classes, instances or functions."""
        name = package_of(heap.paths, obj) if heap.snapshot.code(obj) else dotted_name(heap.paths, obj)
        return int(heap.snapshot.address[obj]) in self.runner.plugins or self.is_their_name(name or "")

    def is_their_name(self, name: str) -> bool:
        return f"{name}.".startswith(self._prefixes)


def is_owner(heap: Heap, obj: int) -> bool:
    """An object of the standard library's, such as a queue or an ExitStack, belongs to whoever has it."""
    return package_of(heap.paths, obj) not in (None, *sys.stdlib_module_names)


def _edge_name(heap: Heap, obj: int) -> str | None:
    snapshot, edge = heap.snapshot, int(heap.paths.parent_edge[obj])
    label = snapshot.label(edge) if edge < len(snapshot.edge_target) else None
    return label.name if label and label.kind in (Kind.ATTRIBUTE, Kind.VALUE) else None
