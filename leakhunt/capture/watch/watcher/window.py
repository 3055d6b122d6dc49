"""A window is a short time in which a target's threads are traced and have watchpoints. Between windows they are not.

One thread of the watcher's traces them all, and then ends. The kernel lets go of them at that, as it does if the
watcher is killed, and without stopping them: a stop would interrupt their system calls. A hit comes as a signal that
the target ignores, so one that arrives with no tracer does nothing.
"""

import ctypes
import os
import signal
import struct
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from leakhunt.capture.linux import perf, procfs
from leakhunt.capture.linux.ptrace import TRACE_CLONES, TRACE_FORKS, WAIT_FOR_THREADS, Request, Tracee
from leakhunt.capture.watch.watcher.budget import PER_SILENT_HIT, Budget
from leakhunt.capture.watch.watcher.children import has_children
from leakhunt.capture.watch.watcher.dead_man import DeadMansSwitch
from leakhunt.capture.watch.watcher.probe import Probe
from leakhunt.capture.watch.watcher.thread_points import CannotFollow, ThreadPoints
from leakhunt.capture.watch.watcher.threads import threads_to_watch

# In seconds. A thread has one tracer at a time, and another leakhunt waits a second for its turn.
LONGEST = 0.8
# In seconds: how soon a window closes when leakhunt wants the next snapshot.
TICK = 0.01
NEW_THREAD = signal.SIGTRAP | 128 << 8  # PTRACE_EVENT_STOP; with another signal, it means that the process is stopped
STARTS_A_THREAD = signal.SIGTRAP | 3 << 8
# In a siginfo_t, the reason and the descriptor. A watchpoint's reason is POLL_IN.
SIGNAL_INFO, SIGNAL_INFO_SIZE, FROM_DESCRIPTOR = struct.Struct("<8xi12xi"), 128, 1


class Window:
    def __init__(self, pid: int, probe: Probe, signal_number: int, budget: Budget, switch: DeadMansSwitch) -> None:
        self._pid, self._probe, self._signal, self._budget, self._switch = pid, probe, signal_number, budget, switch
        self._tracees: dict[int, Tracee] = {}
        self._points: dict[int, ThreadPoints] = {}
        self._files = ExitStack()
        self._is_over, self._ends_at_a_fork = False, False
        self._hits_paid_for = 0

    def keep_open(self, is_wanted: Callable[[], bool], ends_at_a_fork: bool) -> None:
        """Until the time is up or the budget is spent. Raises OSError if not one thread could be watched."""
        self._ends_at_a_fork = ends_at_a_fork
        with self._files:
            try:
                with ThreadPoolExecutor(1) as tracer:
                    tracer.submit(self._trace, is_wanted).result()
            finally:
                # To Python a thread has ended a moment before the kernel lets go of what it traced.
                while len(procfs.thread_ids(os.getpid())) > 1:
                    time.sleep(0.0001)
                self._switch.release()

    def _trace(self, is_wanted: Callable[[], bool]) -> None:
        # A stopped thread waits for this one, which the budget keeps from using much of a processor.
        with suppress(PermissionError):
            os.nice(-20)
        threads = threads_to_watch(self._pid, self._signal)
        # The kernel can take tens of milliseconds over the first watchpoint, so no thread is traced until then.
        failures = list(filter(None, (_failure(self._set_watchpoints, thread) for thread in threads)))
        self._switch.press()
        failures += filter(None, (_failure(self._seize, thread) for thread in threads))
        # Another leakhunt may have its turn.
        if failures and not (self._points and (self._tracees or _has_a_tracer(self._pid))):
            raise failures[0]
        if self._ends_at_a_fork and has_children(self._pid):  # it has forked just now
            return
        perf.switch_watchpoints(is_on=True)
        try:
            self._probe.begin()
            self._serve(is_wanted)
            began = time.monotonic()
            self._probe.mark()
            self._budget.spend(time.monotonic() - began)
        finally:
            perf.switch_watchpoints(is_on=False)

    def _set_watchpoints(self, thread: int) -> None:
        self._points[thread] = ThreadPoints(thread, self._probe.points, self._signal, self._files)

    def _seize(self, thread: int) -> None:
        self._tracees[thread] = Tracee(thread, TRACE_CLONES | TRACE_FORKS * self._ends_at_a_fork)

    def _serve(self, is_wanted: Callable[[], bool]) -> None:
        with open("/proc/thread-self/schedstat", "rb", buffering=0) as times:
            opened = counted = time.monotonic()
            waited = _seconds_waited(times.fileno())
            while (now := time.monotonic()) - opened < min(self._probe.seconds, LONGEST) and is_wanted():
                if now - counted >= TICK:
                    counted = now
                    self._pay_for_silent_hits()
                if self._is_over or self._budget.is_spent:
                    return
                self._switch.press()
                began = time.thread_time()
                if change := self._next_change():
                    with suppress(OSError):  # the thread may be killed at any moment, and its memory may go
                        self._answer(change)
                    # A stopped thread also stands still while the watcher waits for a processor.
                    before, waited = waited, _seconds_waited(times.fileno())
                    self._budget.spend(time.thread_time() - began + waited - before, stops=1)
                elif not signal.sigtimedwait([signal.SIGCHLD], TICK):
                    waited = _seconds_waited(times.fileno())

    def _pay_for_silent_hits(self) -> None:
        """A thread that has blocked the signal does not stop at a hit, but each one still costs it a trap."""
        hits = sum(perf.count_hits(each) for points in self._points.values() for each in points.descriptors)
        self._budget.spend(max(hits - self._hits_paid_for, 0) * PER_SILENT_HIT)
        self._hits_paid_for = max(hits, self._hits_paid_for)

    def _next_change(self) -> "os.waitid_result | None":
        """It is left waiting. If it were taken, a signal of the target's would be lost if the watcher then died."""
        try:
            return os.waitid(os.P_ALL, 0, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT | WAIT_FOR_THREADS)
        except ChildProcessError:
            self._is_over = True
            return None

    def _answer(self, change: "os.waitid_result") -> None:
        thread, reason = change.si_pid, change.si_status
        if change.si_code != os.CLD_TRAPPED:  # it has ended
            os.waitid(os.P_PID, thread, os.WEXITED | WAIT_FOR_THREADS)
            self._tracees.pop(thread, None)
        elif thread not in self._tracees:
            self._welcome(thread)
        elif reason in (STARTS_A_THREAD, NEW_THREAD):
            self._tracees[thread].go_on()
        elif reason >= signal.NSIG:  # it forks, or it has been stopped and stays so when the kernel lets go of it
            self._is_over = True
        elif reason == self._signal:
            self._answer_signal(self._tracees[thread])
        else:
            self._tracees[thread].go_on(reason)

    def _welcome(self, thread: int) -> None:
        """A new thread waits at its first instruction, as does a new process, which ends the window."""
        if not os.path.exists(f"/proc/{self._pid}/task/{thread}"):
            self._is_over = True
            return
        tracee = self._tracees[thread] = Tracee(thread, options=None)
        if not _failure(self._set_watchpoints, thread):
            perf.switch_watchpoints(is_on=True)
        tracee.go_on()

    def _answer_signal(self, tracee: Tracee) -> None:
        info = ctypes.create_string_buffer(SIGNAL_INFO_SIZE)
        tracee.request(Request.GET_SIGNAL_INFO, data=ctypes.addressof(info))
        source, descriptor = SIGNAL_INFO.unpack_from(info)
        points = self._points.get(tracee.thread)
        if not (points and source == FROM_DESCRIPTOR and descriptor in points.descriptors):
            tracee.go_on(self._signal)
            return
        self._hits_paid_for += 1
        try:
            points.answer_hit(tracee, descriptor, self._probe)
        except CannotFollow:
            self._is_over = True
        finally:
            if not self._is_over:
                tracee.go_on()


def _failure(act: Callable[[int], None], thread: int) -> OSError | None:
    try:
        act(thread)
    except OSError as error:
        return error
    return None


def _has_a_tracer(pid: int) -> bool:
    return any("TracerPid:\t0\n" not in status for status in procfs.threads(pid, "status").values())


def _seconds_waited(times: int) -> float:
    return int(os.pread(times, 100, 0).split()[1]) / 1e9
