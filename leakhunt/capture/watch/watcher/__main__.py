"""Takes a job, serves its aims in turn until leakhunt speaks again, hands over what it caught, and waits for more."""

import errno
import os
import random
import select
import signal
import sys
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

from leakhunt.capture.arch import processor
from leakhunt.capture.cpython.interpreter import Interpreter, find_interpreter
from leakhunt.capture.linux import procfs
from leakhunt.capture.watch.watcher.allocations import AllocationProbe
from leakhunt.capture.watch.watcher.blocks import BlockProbe
from leakhunt.capture.watch.watcher.budget import Budget
from leakhunt.capture.watch.watcher.children import has_children, may_lose_output
from leakhunt.capture.watch.watcher.dead_man import DeadMansSwitch
from leakhunt.capture.watch.watcher.probe import Probe
from leakhunt.capture.watch.watcher.protocol import Aim, Allocations, Blocks, Catch, Haul, Job, Words
from leakhunt.capture.watch.watcher.target import Target
from leakhunt.capture.watch.watcher.threads import unused_signal
from leakhunt.capture.watch.watcher.window import TICK, Window
from leakhunt.capture.watch.watcher.words import WordProbe
from leakhunt.errors import LeakhuntError

# In seconds. Another leakhunt that waits for its turn at the threads looks every 10 ms.
SHORTEST_REST = 0.025
# More catches than these for one aim would not change its shares by much. Most of a container's may not stay.
ENOUGH_WORDS, ENOUGH_BLOCKS = 400, 100
# In seconds, how long to wait for the target to be at work.
PATIENCE = 0.1
HAS_CHILDREN = (
    "The process has children and unbuffered output, some of which tracing could lose."
    " Start it without -u or PYTHONUNBUFFERED."
)
HAS_NO_SIGNAL = "The process handles or blocks both SIGURG and SIGWINCH, and a hit needs one that it ignores."
PARANOIA = Path("/proc/sys/kernel/perf_event_paranoid")


@dataclass
class _Turn:
    aim: Aim
    caught: int = 0
    # Aims get equal time. Chance picks the first, as the next snapshot may come before each has had a turn.
    seconds: float = field(default_factory=lambda: random.uniform(0, TICK))

    @property
    def has_enough(self) -> bool:
        return self.caught >= (ENOUGH_WORDS if isinstance(self.aim, Words) else ENOUGH_BLOCKS)


class Watcher:
    def __init__(self, interpreter: Interpreter, leakhunt: Connection, switch: DeadMansSwitch) -> None:
        self._pid, self._target = interpreter.pid, Target(interpreter)
        self._leakhunt, self._switch, self.budget = leakhunt, switch, Budget()
        self._is_fragile = may_lose_output(self._pid)
        self._blocks_at_once = processor.WATCHPOINTS
        self.catches: list[Catch] = []

    def watch(self, aims: list[Aim]) -> str | None:
        """Returns why it cannot."""
        turns, refusal, has_had_a_signal = [_Turn(aim) for aim in aims], None, False
        while turns and not self._leakhunt.poll(max(self.budget.seconds_until_full, SHORTEST_REST)):
            # A thread blocks every signal for a moment whenever it starts another, so one look proves nothing.
            if not (signal_number := unused_signal(self._pid)):
                refusal = None if has_had_a_signal else HAS_NO_SIGNAL
                continue
            has_had_a_signal = True
            if self._is_fragile and has_children(self._pid):
                refusal = None if self.budget.stops else HAS_CHILDREN
                continue
            refusal = None
            turn, began = min(turns, key=lambda turn: turn.seconds), time.monotonic()
            catches = self._serve(turn.aim, signal_number)
            self.catches += catches
            turn.caught += len(catches)
            turn.seconds += time.monotonic() - began + self.budget.seconds_until_full
            turns = [turn for turn in turns if not turn.has_enough]
        return refusal

    def _serve(self, aim: Aim, signal_number: int) -> list[Catch]:
        probe: Probe
        if isinstance(aim, Allocations) or self._blocks_at_once < processor.WATCHPOINTS:
            self._wait_for_work()
        if isinstance(aim, Blocks):
            probe = BlockProbe(self._target, aim, self._blocks_at_once)
        elif isinstance(aim, Allocations):
            probe = AllocationProbe(self._target, aim, self.budget)
        else:
            probe = WordProbe(self._target, aim)
        if probe.points:
            window = Window(self._pid, probe, signal_number, self.budget, self._switch)
            window.keep_open(lambda: not select.select([self._leakhunt], [], [], 0)[0], self._is_fragile)
        # Busy blocks that spend the budget halfway through a request would show only the leaks of its first half.
        if isinstance(aim, Blocks):
            self._blocks_at_once = 1 if self.budget.is_spent else min(self._blocks_at_once + 1, processor.WATCHPOINTS)
        return list(probe.catches())

    def _wait_for_work(self) -> None:
        """A window that opened between requests would spend the budget on the start of one, every time."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline and not procfs.running_threads(self._pid):
            time.sleep(random.uniform(0, TICK / 10))


def _refusal(error: OSError) -> str:
    if error.errno in (errno.ENOENT, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENODEV):
        return "This kernel, or the sandbox around it, has no hardware watchpoints."
    if error.errno == errno.ENOSPC:
        return "A debugger or a profiler has the processor's watchpoints."
    if not isinstance(error, PermissionError):
        return f"Watching failed: {error}."
    if procfs.status(os.getpid()).get("Seccomp", "0") != "0":
        return "Watchpoints need ptrace and perf_event_open. In Docker, add `--cap-add SYS_PTRACE --cap-add PERFMON`."
    if os.geteuid() and int(PARANOIA.read_text()) > 2:
        return "Watchpoints need sudo here, or `sysctl kernel.perf_event_paranoid=2`."
    return "Watchpoints need ptrace and perf_event_open: run leakhunt as root."


def _do(job: Job, leakhunt: Connection, switch: DeadMansSwitch) -> Haul:
    watcher = refusal = None
    try:
        with closing(procfs.Memory.of(job.pid)) as memory:
            watcher = Watcher(find_interpreter(job.pid, memory), leakhunt, switch)
            refusal = watcher.watch(job.aims)
    except OSError as error:
        refusal = _refusal(error) if procfs.is_running(job.pid) else None
    except LeakhuntError as error:
        refusal = error.problem if procfs.is_running(job.pid) else None
    return Haul(watcher.catches, watcher.budget.stops, refusal) if watcher else Haul([], 0, refusal)


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])  # windows wait for it
    leakhunt, switch = Connection(sys.stdin.fileno()), DeadMansSwitch()
    with suppress(EOFError, ConnectionError):  # leakhunt has ended
        while True:
            haul = _do(leakhunt.recv(), leakhunt, switch)
            leakhunt.recv()
            leakhunt.send(haul)


main()
