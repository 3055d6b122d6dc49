"""leakhunt's side of watching: starts a watcher between two snapshots of a process, and takes in what it caught."""

import signal
from collections import defaultdict
from collections.abc import Collection
from contextlib import closing, suppress

from leakhunt.capture.clone.access import traced_memory
from leakhunt.capture.cpython.interpreter import find_interpreter
from leakhunt.capture.linux.procfs import Memory
from leakhunt.capture.watch.aims import Suspect, aims_at
from leakhunt.capture.watch.hits import Hits
from leakhunt.capture.watch.watcher.protocol import Aim, Catch, Job
from leakhunt.capture.watch.watcher_process import WatcherProcess
from leakhunt.errors import LeakhuntError
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.hits import record_hits
from leakhunt.heap.snapshot import Snapshot

NO_PTRACE = "Watchpoints need ptrace, which leakhunt may not use on this process: run it as root."
KILLED_BY_FILTER = "A seccomp filter forbids perf_event_open. Run leakhunt outside it."


class Watchpoints:
    def __init__(self) -> None:
        self.refusals: dict[int, str] = {}  # by pid
        self.setbacks: dict[int, str] = {}  # after which it is worth trying again
        self.stops = 0
        self._watchers: dict[int, WatcherProcess] = {}
        self._idle: list[WatcherProcess] = []  # to start one takes a tenth of a second of a processor
        self._catches: dict[int, list[Catch]] = defaultdict(list)
        self._hits: dict[int, Hits] = defaultdict(Hits)

    def __enter__(self) -> "Watchpoints":
        return self

    def __exit__(self, *_: object) -> None:
        for process in [*self._watchers.values(), *self._idle]:
            process.end()

    @property
    def watched(self) -> set[int]:
        return set(self._watchers)

    def can_watch(self, heap: Heap, suspects: list[Suspect]) -> bool:
        return bool(self._aims(heap, suspects))

    def start(self, heap: Heap, suspects: list[Suspect]) -> None:
        if aims := self._aims(heap, suspects):
            pid = heap.snapshot.process.pid
            self._watchers[pid] = self._idle.pop() if self._idle else WatcherProcess()
            self._watchers[pid].begin(Job(pid, aims))

    def _aims(self, heap: Heap, suspects: list[Suspect]) -> list[Aim]:
        pid = heap.snapshot.process.pid
        with suppress(OSError, LeakhuntError), traced_memory(pid) as memory:  # it may have ended
            if memory:
                return aims_at(find_interpreter(pid, memory), heap, suspects)
            self.refusals[pid] = NO_PTRACE
        return []

    def stop(self, pid: int) -> None:
        """When this returns, the process is not traced."""
        if not (process := self._watchers.pop(pid, None)):
            return
        if haul := process.finish():
            self._idle.append(process)
            self._catches[pid] += haul.catches
            self.stops += haul.stops
            self.refusals |= {pid: haul.refusal} if haul.refusal else {}
        elif (status := process.end()) == -signal.SIGSYS:
            self.refusals[pid] = KILLED_BY_FILTER
        else:
            self.setbacks[pid] = f"The watcher ended with status {status}. Try again."

    def forget_ended(self, running: Collection[int]) -> None:
        for pid in {*self._watchers, *self._catches, *self._hits} - set(running):
            self.stop(pid)
            self._catches.pop(pid, None)
            self._hits.pop(pid, None)

    def fill_in(self, snapshot: Snapshot) -> None:
        """Gives a snapshot all the hits so far, so that the latest one is enough for a diagnosis."""
        pid = snapshot.process.pid
        if pid in self._catches or pid in self._hits:
            with suppress(OSError), closing(Memory.of(pid)) as memory:
                record_hits(snapshot, self._hits[pid].add(snapshot, memory, self._catches.pop(pid, [])))
