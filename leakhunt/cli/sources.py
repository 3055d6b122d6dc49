"""Opens a SOURCE: one process or file, or a process with its Python descendants."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leakhunt.capture.attach import capture
from leakhunt.capture.files import snapshot_in
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.memory_limits import volunteer_for_oom_killer
from leakhunt.capture.linux.processes import Family
from leakhunt.capture.linux.sharing import family_memory
from leakhunt.capture.walker.reading import Capture
from leakhunt.errors import LeakhuntError, NotPython, ProcessGone
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.listed import FamilyMemory
from leakhunt.heap.snapshot import Snapshot
from leakhunt.report.terminal import say

if TYPE_CHECKING:
    from leakhunt.report.progress import Progress


class Source:
    def __init__(self, source: int | Path, *, alone: bool, root: Path, **how: Any) -> None:
        """`how` has the options of `capture`."""
        self._source, self._root, self._how = source, root, how
        self.family: FamilyMemory | None = None
        self.notes: list[str] = []  # on the descendants that could not be read
        if isinstance(source, int) and not alone and len(members := Family(source).members()) > 1:
            family = family_memory(members)
            self.family = family if len(family.members) > 1 and family.members[0].pid == source else None

    def snapshots(
        self, *, largest_first: bool = False, ask: Callable[[Capture], None] = lambda _: None
    ) -> Iterator[Snapshot]:
        """One at a time, by default each parent before its children. It fails only if there is none.

        `ask` is called for each running process, while its copy or clone is still there.
        """
        if isinstance(self._source, Path):
            kept = {name: self._how[name] for name in ("with_values", "with_buffers") if name in self._how}
            yield _with_warning(snapshot_in(self._source, self._root, **kept))
            return
        volunteer_for_oom_killer()
        pids, failures = self._pids(largest_first), dict[int, LeakhuntError]()
        for pid in pids:
            try:
                snapshot = self._read(pid, ask)
            except LeakhuntError as error:
                failures[pid] = error
            else:
                yield _with_warning(snapshot)
        refusals = [error for error in failures.values() if not isinstance(error, (NotPython, ProcessGone))]
        if len(failures) == len(pids):
            raise next(iter(refusals), failures[self._source])
        self.notes = list(map(str, refusals))
        if failures.keys() == set(pids) - {self._source} and not refusals:
            self.family = None  # its descendants are all other programs

    def shared_bytes(self) -> dict[int, int]:
        """What each running process shares with others. Call it before a clone shares all of it."""
        found = {}
        for pid in self._pids():
            with suppress(OSError):  # the snapshot will say why
                found[pid] = procfs.shared_bytes(pid)
        return found

    def _pids(self, largest_first: bool = False) -> list[int]:
        if not self.family:
            return [self._source] if isinstance(self._source, int) else []
        members = self.family.members
        return [each.pid for each in (sorted(members, key=lambda each: -each.private) if largest_first else members)]

    def _read(self, pid: int, ask: Callable[[Capture], None]) -> Snapshot:
        with ExitStack() as stack:

            @cache
            def progress() -> "Progress":
                """It is slow to load, so it is first shown while the walker runs, unless there is news before."""
                from leakhunt.report.progress import Progress

                (shown := stack.enter_context(Progress())).doing(f"Reading process {pid}")
                return shown

            with capture(pid, announce=lambda news: progress().done(news), meanwhile=progress, **self._how) as taken:
                ask(taken)
                return taken.snapshot


def open_heap(source: int | Path, **how: Any) -> Heap:
    (snapshot,) = Source(source, alone=True, **how).snapshots()
    return Heap(snapshot)


def _with_warning(snapshot: Snapshot) -> Snapshot:
    """Whatever is then shown of it, the user first hears what may be wrong with it."""
    if snapshot.process.doubt:
        say(snapshot.process.doubt, "yellow", stderr=True)
    return snapshot
