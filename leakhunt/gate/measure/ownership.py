"""Tells what the checked code keeps from what its tools keep. Who holds an object decides, never its type."""

from dataclasses import dataclass, field, replace

import numpy as np

from leakhunt import capture
from leakhunt.diagnose.containers import LIMITS
from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.kinds import native
from leakhunt.gate.measure.tools import Tool, known_tools
from leakhunt.heap import roots
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.packages import package_of
from leakhunt.heap.graph.paths import GARBAGE, is_on_stack
from leakhunt.heap.graph.spelling import spell_former_path, spell_hops, spell_path
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array

# In bytes per run. Less than this is the platform's growth: CPython 3.12 keeps every name that it has interned, such as
# those of temporary files, and glibc keeps every value that setenv() was given.
INTERNED_BACKGROUND, LIBC_BACKGROUND = 1000, 4000
LIBC = "libc.so"
# In bytes per run. The nameless values on all the stacks have one shape, whose total changes with what the runner does.
IN_USE_BACKGROUND = 1000
# Three rises in a row can be chance, so a second series decides. Growth with no blocks to show for it takes more: in
# about one series in 17, the scan does not trace what setenv() keeps to glibc.
SERIES_IF_NOISY, SERIES_WITHOUT_BLOCKS = 2, 4
# Asking for an object's package is slow, and the capture leaves only a few generators.
GENERATORS_SAMPLED = 20


@dataclass(frozen=True)
class Ownership:
    heap: Heap
    names: dict[int, str]  # by address
    seconds_per_run: float
    tools: list[Tool] = field(default_factory=known_tools)

    def of_the_code(self, findings: list[Finding]) -> list[Finding]:
        """The leaks that are the checked code's, with paths that do not start inside its runner."""
        leaks = (finding for finding in findings if finding.is_leak and not self._is_background(finding))
        return list(filter(None, map(self._claim, leaks)))

    def series_needed(self, finding: Finding) -> int:
        """A conservative scan's totals waver, and the capture has its own values on the stacks."""
        if finding.identity == native.LOST and finding.members is None:
            return SERIES_WITHOUT_BLOCKS
        may_be_noise = finding.kind in ("native", "refcount") or self._is_in_use_by_a_call(first_holder(finding))
        return SERIES_IF_NOISY if may_be_noise else 1

    def _claim(self, finding: Finding) -> Finding | None:
        if self._is_the_capture(finding) or self._is_under_a_stale_pointer(finding):
            return None
        if finding.kind != "retained" or finding.holders is None or not len(finding.holders):
            return finding
        first, *_ = holders = self._fullest_of_each_shape(finding.holders)
        if self._bytes_per_run(finding) < IN_USE_BACKGROUND and self._is_in_use_by_a_call(first):
            return None
        # Growth that is spread over a thread's stack, and in no one container, is mostly the runner's.
        if self.heap.snapshot.type_name(first) == roots.THREAD:
            return None
        holder = next((obj for obj in holders if not self._is_excused(obj)), None)
        if holder is None:
            return None
        if holder != first:
            # The finding names a mock or a log that has the same objects, so name the code's own holder instead.
            path = spell_path(self.heap.paths, holder, counts=False)
            finding = replace(finding, path=f"{path}[*]", former_path=f"{path}[*]", identity=path)
            finding = replace(finding, source=None, evidence=[], holders=np.array([holder]))

        return self._renamed(finding, holder)

    def _bytes_per_run(self, finding: Finding) -> int:
        return round(finding.bytes_per_second * self.seconds_per_run)

    def _origin(self, finding: Finding) -> str:
        """The name of the root, or of the C variable, at which the way to its holder starts. Empty if it has none."""
        paths = self.heap.paths
        for edge in paths.parent_edge[paths.ancestry(first_holder(finding))[:2]].tolist():
            name = self.heap.snapshot.label(edge).name if edge < GARBAGE else None
            if name != roots.STATIC_DATA:
                return name or ""
        return ""

    def _is_background(self, finding: Finding) -> bool:
        if finding.kind not in ("native", "refcount"):
            return False
        owners, size = (finding.identity, self._origin(finding)), self._bytes_per_run(finding)
        if roots.INTERNED_STRINGS in owners:
            return size < INTERNED_BACKGROUND
        # A C variable's name starts with its library's file, which ends in a version.
        return size < LIBC_BACKGROUND and any(owner.startswith(LIBC) for owner in owners)

    def _is_the_capture(self, finding: Finding) -> bool:
        """CPython 3.10 hides a running frame's stack, so the `with` blocks around a snapshot have no owner."""
        if finding.members is None or (finding.path and self._origin(finding) != roots.INTERPRETER):
            return False
        generators = finding.members[self.heap.snapshot.of_types("generator")[finding.members]]
        return any(self._package(obj) == "leakhunt" for obj in generators[:GENERATORS_SAMPLED].tolist())

    def _is_under_a_stale_pointer(self, finding: Finding) -> bool:
        """The capture's buffers are new for each snapshot, so what grows under them is another's, such as setenv's."""
        if finding.kind != "native" or finding.holders is None or not len(finding.holders):
            return False
        codes = filter(None, map(self.heap.snapshot.code, self.heap.paths.ancestry(finding.holders[0]).tolist()))
        return any((code.filename or "").startswith(tuple(capture.__path__)) for code in codes)

    def _is_in_use_by_a_call(self, holder: int) -> bool:
        snapshot, edge = self.heap.snapshot, int(self.heap.paths.parent_edge[holder])
        return snapshot.type_name(holder) == roots.RUNNING_FRAME or is_on_stack(snapshot, edge)

    def _fullest_of_each_shape(self, objects: Array) -> list[int]:
        """The shapes keep their order, so the finding's own holder comes first."""
        shapes, sizes = self.heap.shapes.of[objects], self.heap.snapshot.size[objects]
        return [
            int(objects[np.argmax(np.where(shapes == shape, sizes, -1))]) for shape in dict.fromkeys(shapes.tolist())
        ]

    def _is_excused(self, holder: int) -> bool:
        """Whether it is a bounded cache, is in a tool's record, or has a tool as its nearest owner up the path."""
        chain = self.heap.paths.ancestry(holder).tolist()
        if any(holder in limit.containers(self.heap.snapshot) for limit in LIMITS):
            return True
        record_types = {name for tool in self.tools for name in tool.record_types}
        if any(self.heap.snapshot.type_name(obj) in record_types for obj in chain):
            return True
        held_for_tests = {name for tool in self.tools for name in tool.held_for_tests}
        for obj in reversed(chain):
            if package := self._package(obj):
                return self._is_tool(package)
            if self._edge_name(obj) in held_for_tests or self._address(obj) in self.names:
                return False
        return False

    def _renamed(self, finding: Finding, holder: int) -> Finding:
        """Starts the path at a named object, such as a fixture, since the way to that through a runner varies."""
        paths = self.heap.paths
        chain = paths.ancestry(holder).tolist()
        for depth, obj in reversed(list(enumerate(chain))):
            name = self.names.get(self._address(obj))
            if name and finding.path and any(self._is_tool(self._package(above)) for above in chain[:depth]):
                below = spell_hops(self.heap.snapshot, obj, paths.parent_edge[chain[depth + 1 :]], counts=False)
                return replace(
                    finding,
                    path=_restarted(finding.path, spell_path(paths, obj), name),
                    former_path=_restarted(finding.former_path or "", spell_former_path(paths, obj), name),
                    identity=name + below,
                )
        return finding

    def _is_tool(self, package: str | None) -> bool:
        return any(package in tool.packages for tool in self.tools)

    def _package(self, obj: int) -> str | None:
        """An ExitStack or a context manager is its user's, be that a tool or the checked code."""
        package = package_of(self.heap.paths, obj)
        return None if package == "contextlib" else package

    def _edge_name(self, obj: int) -> str | None:
        snapshot, edge = self.heap.snapshot, int(self.heap.paths.parent_edge[obj])
        label = snapshot.label(edge) if edge < len(snapshot.edge_target) else None
        return label.name if label and label.kind in (Kind.ATTRIBUTE, Kind.VALUE) else None

    def _address(self, obj: int) -> int:
        return int(self.heap.snapshot.address[obj])


def _restarted(path: str, start: str, name: str) -> str:
    """A path that goes through the module that defines its holder does not pass the named object."""
    return name + path.removeprefix(start) if path.startswith(start) else path


def first_holder(finding: Finding) -> int:
    return int(finding.holders[0]) if finding.holders is not None and len(finding.holders) else ROOT
