"""leakhunt's side of watching: starts a watcher between two snapshots of a process, and takes in what it caught."""

import os
import pickle
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection
from contextlib import closing, suppress

from leakhunt.capture.cpython.interpreter import find_interpreter
from leakhunt.capture.linux.procfs import Memory
from leakhunt.capture.watch import watcher
from leakhunt.capture.watch.aims import Suspect, aims_at
from leakhunt.capture.watch.hits import Hits
from leakhunt.capture.watch.watcher.protocol import Aim, Catch, Haul, Job
from leakhunt.errors import LeakhuntError
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.hits import record_hits
from leakhunt.heap.snapshot import Snapshot

# In seconds. A watcher answers in a fraction of this, unless it has been stopped.
PATIENCE = 5
NO_PTRACE = "Watchpoints need ptrace, which leakhunt may not use on this process: run it as root."
KILLED_BY_FILTER = "A seccomp filter forbids perf_event_open. Run leakhunt outside it."


class Watchpoints:
    def __init__(self) -> None:
        self.refusals: dict[int, str] = {}  # by pid
        self.setbacks: dict[int, str] = {}  # after which it is worth trying again
        self.stops = 0
        self._watchers: dict[int, subprocess.Popen[bytes]] = {}
        self._catches: dict[int, list[Catch]] = defaultdict(list)
        self._hits: dict[int, Hits] = defaultdict(Hits)

    def __enter__(self) -> "Watchpoints":
        return self

    def __exit__(self, *_: object) -> None:
        for pid in list(self._watchers):
            with self._watchers.pop(pid) as process:
                process.kill()

    @property
    def watched(self) -> set[int]:
        return set(self._watchers)

    def can_watch(self, heap: Heap, suspects: list[Suspect]) -> bool:
        return bool(self._aims(heap, suspects))

    def start(self, heap: Heap, suspects: list[Suspect]) -> None:
        if aims := self._aims(heap, suspects):
            self._watchers[heap.snapshot.process.pid] = _start_watcher(Job(heap.snapshot.process.pid, aims))

    def _aims(self, heap: Heap, suspects: list[Suspect]) -> list[Aim]:
        pid = heap.snapshot.process.pid
        try:
            with closing(Memory.of(pid)) as memory:
                return aims_at(find_interpreter(pid, memory), heap, suspects)
        except PermissionError:
            self.refusals[pid] = NO_PTRACE
        except (OSError, LeakhuntError):  # it has ended
            pass
        return []

    def stop(self, pid: int) -> None:
        """When this returns, the process is not traced."""
        if not (process := self._watchers.pop(pid, None)):
            return
        answer = b""
        with process, suppress(subprocess.TimeoutExpired):
            try:
                answer, _ = process.communicate(timeout=PATIENCE)
            finally:
                process.kill()
        if process.returncode == -signal.SIGSYS:
            self.refusals[pid] = KILLED_BY_FILTER
        elif process.returncode:
            self.setbacks[pid] = f"The watcher ended with status {process.returncode}. Try again."
        else:
            haul: Haul = pickle.loads(answer)
            self._catches[pid] += haul.catches
            self.stops += haul.stops
            self.refusals |= {pid: haul.refusal} if haul.refusal else {}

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


def _start_watcher(job: Job) -> "subprocess.Popen[bytes]":
    """It imports from where leakhunt does, and never from the working folder."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    process = subprocess.Popen(
        [sys.executable, "-m", watcher.__name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd="/",
        env=environment,
        start_new_session=True,
    )
    assert process.stdin
    with suppress(BrokenPipeError):
        pickle.dump(job, process.stdin)
        process.stdin.flush()
    return process
