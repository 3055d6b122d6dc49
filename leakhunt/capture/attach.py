"""Takes a snapshot of a running process, through a copy of it or a clone."""

import errno
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache

import psutil

from leakhunt.capture.arch import require_platform
from leakhunt.capture.choice import FILTERED, has_threads_running_at_once, why_not_clone
from leakhunt.capture.clone.access import reach, traced_memory
from leakhunt.capture.clone.cloning import read_by_clone
from leakhunt.capture.copy.cost import CopyCost
from leakhunt.capture.copy.live import Unsettled, read_by_copy
from leakhunt.capture.cpython.interpreter import Interpreter, find_interpreter
from leakhunt.capture.linux import procfs
from leakhunt.capture.methods import MAX_PAUSE_SECONDS, SHORT_PAUSE_SECONDS, Method
from leakhunt.capture.walker.job import Hold, Task
from leakhunt.capture.walker.pipes import SIGNS_OF_AN_EARLY_END
from leakhunt.capture.walker.reading import Capture
from leakhunt.errors import LeakhuntError, NotPython, ProcessGone
from leakhunt.heap.snapshot import Snapshot

Way = AbstractContextManager[Capture]


def take_snapshot(
    pid: int,
    *,
    with_values: bool = False,
    with_buffers: bool = True,
    method: Method = "auto",
    max_pause: float = MAX_PAUSE_SECONDS,
    announce: Callable[[str], None] = lambda _: None,
) -> Snapshot:
    """Given its own pid, a process takes a snapshot of itself, with no ptrace.

    The `buffers` section is a tenth of the work, and only the model's count of freed arenas needs it.
    """
    with capture(
        pid, with_values=with_values, with_buffers=with_buffers, method=method, max_pause=max_pause, announce=announce
    ) as taken:
        return taken.snapshot


@contextmanager
def capture(
    pid: int,
    *,
    with_values: bool = False,
    with_buffers: bool = True,
    for_experiments: bool = False,
    method: Method = "auto",
    max_pause: float = MAX_PAUSE_SECONDS,
    short_pause: float | None = None,
    announce: Callable[[str], None] = lambda _: None,
    hold: Hold | None = None,
    meanwhile: Callable[[], object] = lambda: None,
) -> Iterator[Capture]:
    """`announce` is given a sentence before a copy that is not short. `short_pause` changes what counts as short.

    `meanwhile` is called as a walk begins, when the process runs again and leakhunt would otherwise wait.
    """
    require_platform()
    task = Task(with_values, with_buffers, for_experiments, hold=hold, meanwhile=meanwhile)
    with ExitStack() as stack:
        with _explaining_failures(pid), traced_memory(pid) as memory:
            if method == "clone" or (method == "auto" and not memory):
                taken = stack.enter_context(read_by_clone(pid, task, [], can_be_copied=bool(memory)))
            elif memory:
                short_pause = SHORT_PAUSE_SECONDS if short_pause is None else short_pause
                ways = _ways(find_interpreter(pid, memory), task, method, max_pause, short_pause, announce)
                taken = _first_that_works(stack, pid, ways)
            else:
                raise PermissionError
        yield taken


def _ways(
    interpreter: Interpreter,
    task: Task,
    method: Method,
    max_pause: float,
    short_pause: float,
    announce: Callable[[str], None],
) -> Iterator[Way]:
    """Best first. Each is worked out only when the one before has failed."""
    pid, cost = interpreter.pid, CopyCost(interpreter.pid)
    hazard = cache(lambda: why_not_clone(interpreter) if method == "auto" else "--method says so")
    pauses: list[float] = []  # the process felt those of the attempts that failed too
    is_short = cost.seconds < short_pause
    if is_short and (not has_threads_running_at_once(interpreter) or hazard()):
        yield read_by_copy(interpreter, task, cost, max_pause, pauses, has_other_way=lambda: not hazard())
    if not hazard():
        yield read_by_clone(pid, task, pauses, can_be_copied=True)
    if not (is_short and hazard()):
        if not is_short and SHORT_PAUSE_SECONDS <= cost.seconds <= max_pause:
            reason = hazard() or "it could not be cloned"
            announce(f"Process {pid} is copied, since {reason}. That may pause it for about {cost.seconds:.1f} s.")
        yield read_by_copy(interpreter, task, cost, max_pause, pauses, has_other_way=lambda: False)
    if hazard() == FILTERED:
        yield read_by_clone(pid, task, pauses, can_be_copied=True)


def _first_that_works(stack: ExitStack, pid: int, ways: Iterator[Way]) -> Capture:
    """If none does, the error has what was wrong with each."""
    failures: dict[str, LeakhuntError] = {}
    for way in ways:
        try:
            with _explaining_failures(pid):
                return stack.enter_context(way)
        except (NotPython, ProcessGone):
            raise
        except Unsettled:
            continue
        except LeakhuntError as error:
            failures.setdefault(error.remedy, error)
    first, *others = failures.values()
    raise LeakhuntError(" ".join(error.problem for error in (first, *others)), " ".join(failures)) if others else first


@contextmanager
def _explaining_failures(pid: int) -> Iterator[None]:
    with procfs.explaining_failures(pid):
        try:
            yield
        except psutil.NoSuchProcess as error:
            raise ProcessGone(pid) from error
        except OSError as error:
            if error.errno == errno.EIO:  # a pointer led nowhere, most likely because Python has just shut down
                with reach(pid) as access:
                    find_interpreter(pid, access.memory)
            raise
        except SIGNS_OF_AN_EARLY_END as error:
            reason = str(error) or "it ended before it was done"
            raise LeakhuntError(
                f"The walk of process {pid} failed: {reason}.", "The process is unharmed. Try again."
            ) from error
