"""Keeps a gauge on each process of a hunt, and reads them all on a thread of leakhunt's."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from leakhunt.capture.clone.access import reach
from leakhunt.capture.cpython.interpreter import find_interpreter
from leakhunt.capture.cpython.layouts import Layout
from leakhunt.capture.linux import procfs
from leakhunt.capture.watch.containers import containers_to_sample
from leakhunt.capture.watch.gauge import Gauge
from leakhunt.errors import LeakhuntError
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.snapshot import Snapshot

READ_EVERY_SECONDS = 0.05
# A thread that wants the GIL may wait 5 ms for it, so shorter slots would not be even.
SHORTEST_SLOT_SECONDS = 0.01
# Each kind of reading rests this many times as long as it took, which keeps both to under a tenth of a core.
REST = 25
# A hunt that spares the processor needs it for its snapshots. A length that moves is still read several times a second.
LONG_REST = 80
# A slot is this share of the time so far, so that a hunt of hours keeps hundreds of them and not millions.
SLOT_SHARE = 0.01


class Sampler:
    def __init__(self, shortest_slot: float) -> None:
        self._shortest_slot = max(shortest_slot, SHORTEST_SLOT_SECONDS)
        self._gauges: dict[int, tuple[Gauge, Layout, ExitStack]] = {}
        self.peaks: dict[int, int] = {}  # the highest RSS of each process, also of those that have ended
        self.sharing = 1  # in a hunt that spares the processor: how many processes share the sampling of one
        self._being_captured: int | None = None
        self._lock, self._done = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_reading, daemon=True)

    def __enter__(self) -> "Sampler":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        for pid in list(self._gauges):
            self._forget(pid)

    @contextmanager
    def capturing(self, pid: int) -> Iterator[None]:
        with self._lock:
            self._being_captured = pid
            self._for_each(lambda each, gauge: gauge.read(counts_work=each != pid))
        try:
            yield
        finally:
            self._being_captured = None

    def fill_in(self, snapshot: Snapshot) -> None:
        """Gives a snapshot the samples that were taken since the one before."""
        with self._lock:
            if found := self._gauges.get(snapshot.process.pid):
                snapshot.samples, snapshot.lengths = found[0].take_rows()

    def follow(self, heap: Heap) -> None:
        """A process that cannot be sampled, because it has just ended or is busy, is judged by its snapshots."""
        pid = heap.snapshot.process.pid
        with suppress(OSError, LeakhuntError):
            gauge, layout, stack = self._gauges.get(pid) or _open(pid)
            containers = containers_to_sample(heap, layout, self.sharing)
            with self._lock:
                self._gauges[pid] = gauge, layout, stack
                gauge.follow(containers)

    def has_moved(self, pid: int) -> bool:
        """True also for a process that is not sampled, as only a snapshot can tell about that."""
        with self._lock:
            return pid not in self._gauges or self._gauges[pid][0].has_moved

    def _keep_reading(self) -> None:
        began = slot_ends = next_sweep = time.monotonic()
        wait = 0.0
        while not self._done.wait(max(wait, min(READ_EVERY_SECONDS, self._shortest_slot))):
            with self._lock:
                now, rest = time.monotonic(), REST if self.sharing == 1 else LONG_REST
                wait = rest * self._for_each(lambda pid, gauge: gauge.read(counts_work=pid != self._being_captured))
                if now >= next_sweep:
                    took = self._for_each(lambda _, gauge: gauge.read_still_ones())
                    next_sweep = now + max(rest * took, 2 * self._shortest_slot, SLOT_SHARE * (now - began) / 10)
                if now >= slot_ends:
                    self._for_each(lambda _, gauge: gauge.end_slot())
                    self._for_each(lambda pid, _: self._note_peak(pid))
                    slot_ends = now + max(self._shortest_slot, SLOT_SHARE * (now - began))

    def _note_peak(self, pid: int) -> None:
        self.peaks[pid] = max(self.peaks.get(pid, 0), procfs.size_in(procfs.status(pid), "VmHWM"))

    def _for_each(self, act: Callable[[int, Gauge], None]) -> float:
        """Returns the CPU seconds that it took."""
        start = time.thread_time()
        for pid, (gauge, _, _) in list(self._gauges.items()):
            try:
                act(pid, gauge)
            except OSError:  # the process has ended
                self._forget(pid)
        return time.thread_time() - start

    def _forget(self, pid: int) -> None:
        self._gauges.pop(pid)[2].close()


def _open(pid: int) -> tuple[Gauge, Layout, ExitStack]:
    with ExitStack() as stack:
        memory = stack.enter_context(reach(pid)).memory
        layout = find_interpreter(pid, memory).layout
        return Gauge(pid, memory, layout), layout, stack.pop_all()
