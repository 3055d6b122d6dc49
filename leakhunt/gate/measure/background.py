"""Growth that the snapshots show, and that is the platform's or the capture's and not the checked code's."""

from dataclasses import dataclass

from leakhunt import capture
from leakhunt.diagnose.finding import Finding
from leakhunt.heap import roots
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.packages import package_of
from leakhunt.heap.graph.paths import GARBAGE, is_on_stack
from leakhunt.heap.snapshot import ROOT, Place

# The kinds of finding in which no container of Python's holds the memory.
UNHELD = ("native", "refcount")
# In bytes per run. Less than this is the platform's growth: CPython 3.12 keeps every name that it has interned, such as
# those of temporary files, and glibc keeps every value that setenv() was given.
INTERNED_BACKGROUND, LIBC_BACKGROUND = 1000, 4000
LIBC = "libc.so"
# numpy keeps a few freed blocks of each small size in these variables, and the capture itself fills them.
NUMPY_CACHES = (": datacache", ": dimcache")
# In bytes per run. The nameless values on all the stacks have one shape, whose total changes with what the runner does.
IN_USE_BACKGROUND = 1000
# Stale words lead to a handful of objects that only C code holds. Quick code has run ten times as often as this.
MANY_ITEMS = 100
# Asking for an object's package is slow, and the capture leaves only a few generators.
GENERATORS_SAMPLED = 20


@dataclass(frozen=True)
class Background:
    heap: Heap
    seconds_per_run: float
    suspects: frozenset[int] = frozenset()  # the addresses of containers that were seen to get longer with each run

    def has(self, finding: Finding) -> bool:
        return self.is_the_platforms(finding) or self.is_an_artefact(finding) or self._is_on_the_stacks(finding)

    def is_an_artefact(self, finding: Finding) -> bool:
        """Whether it comes of taking snapshots, so that the counters have none of it."""
        is_numpys = finding.kind == "native" and finding.identity.endswith(NUMPY_CACHES)
        is_small = self._bytes_per_run(finding) < IN_USE_BACKGROUND
        is_stale = self._is_under_a_stale_pointer(finding) or (is_small and self._may_be_stale_stack_words(finding))
        return is_numpys or is_stale or self._is_the_capture(finding)

    def has_no_python_owner(self, finding: Finding) -> bool:
        """Whether C code alone has it, or nothing. Stale pointers blur the line between those two."""
        holder, is_object = first_holder(finding), self.heap.snapshot.is_object
        if finding.kind == "native":
            return not (finding.path and is_object[self.heap.paths.ancestry(holder)].any())
        return finding.kind == "refcount" and finding.identity != roots.INTERNED_STRINGS

    def is_the_platforms(self, finding: Finding) -> bool:
        if finding.kind not in UNHELD:
            return False
        owners, size = (finding.identity, self._origin(finding)), self._bytes_per_run(finding)
        if roots.INTERNED_STRINGS in owners:
            return size < INTERNED_BACKGROUND
        # A C variable's name starts with its library's file, which ends in a version.
        return size < LIBC_BACKGROUND and any(owner.startswith(LIBC) for owner in owners)

    def may_be_noise(self, finding: Finding) -> bool:
        """A conservative scan's totals waver, and the capture has its own values on the stacks."""
        holder = first_holder(finding)
        is_scanned = (self.heap.snapshot.place[self.heap.paths.ancestry(holder)] == Place.NATIVE).any()
        is_on_a_stack = self._is_in_use_by_a_call(holder) or self._may_be_stale_stack_words(finding)
        return finding.kind in UNHELD or is_scanned or is_on_a_stack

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

    def _is_the_capture(self, finding: Finding) -> bool:
        """CPython 3.10 hides a running frame's stack, so the `with` blocks around a snapshot have no owner."""
        if finding.members is None or (finding.path and self._origin(finding) != roots.INTERPRETER):
            return False
        generators = finding.members[self.heap.snapshot.of_types("generator")[finding.members]]
        return any(package_of(self.heap.paths, obj) == "leakhunt" for obj in generators[:GENERATORS_SAMPLED].tolist())

    def _is_under_a_stale_pointer(self, finding: Finding) -> bool:
        """The capture's buffers are new for each snapshot, so what grows under them is another's, such as setenv's."""
        if finding.kind != "native" or finding.holders is None or not len(finding.holders):
            return False
        codes = filter(None, map(self.heap.snapshot.code, self.heap.paths.ancestry(finding.holders[0]).tolist()))
        return any((code.filename or "").startswith(tuple(capture.__path__)) for code in codes)

    def _may_be_stale_stack_words(self, finding: Finding) -> bool:
        """Each capture leaves some on the C stack, and what they happen to point to may be more in each snapshot.

        A C call that really collects items has one container, which has many of them or was seen to get longer.
        """
        snapshot, members = self.heap.snapshot, finding.members
        if finding.kind != "retained" or members is None or self._origin(finding) != roots.NATIVE_STACKS:
            return False
        is_one_container = snapshot.type_name(first_holder(finding)) != roots.NATIVE_STACKS
        has_many_items = is_one_container and snapshot.is_object[members].sum() >= MANY_ITEMS
        return not has_many_items and self.suspects.isdisjoint(snapshot.address[members].tolist())

    def _is_in_use_by_a_call(self, holder: int) -> bool:
        snapshot, edge = self.heap.snapshot, int(self.heap.paths.parent_edge[holder])
        return snapshot.type_name(holder) == roots.RUNNING_FRAME or is_on_stack(snapshot, edge)

    def _is_on_the_stacks(self, finding: Finding) -> bool:
        """Growth that is spread over a thread's stack, and in no one container, is mostly the runner's."""
        if finding.kind != "retained" or (holder := first_holder(finding)) == ROOT:
            return False
        is_small = self._bytes_per_run(finding) < IN_USE_BACKGROUND
        return self.heap.snapshot.type_name(holder) == roots.THREAD or (is_small and self._is_in_use_by_a_call(holder))


def first_holder(finding: Finding) -> int:
    return int(finding.holders[0]) if finding.holders is not None and len(finding.holders) else ROOT
