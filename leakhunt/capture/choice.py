"""Says why a clone of a process is not known to be safe. Such a process is copied, even if that takes longer."""

from leakhunt.capture.arch import processor
from leakhunt.capture.clone.access import is_listening
from leakhunt.capture.clone.headroom import Headroom
from leakhunt.capture.clone.limits import require_room_under_limits
from leakhunt.capture.clone.seccomp import is_filtered
from leakhunt.capture.cpython.gil import attached_threads, is_gil_kept
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.cgroups import is_frozen
from leakhunt.capture.linux.pinning import pinned_bytes
from leakhunt.errors import LeakhuntError

# A thread that runs no Python for this long is in one long C call, or asleep, and a clone would have to wait for it.
KEPT_GIL_SECONDS = 0.1
# From this release on, os.fork() raises its warning about threads where warnings are errors.
FORK_MAY_RAISE_FROM = 15
FILTERED = "it is under a seccomp filter"


def why_not_clone(interpreter: Interpreter) -> str | None:
    """A clause. A filter comes last, as it is the one hazard that a clone can still check and rule out."""
    pid = interpreter.pid
    status = procfs.status(pid)
    if status["State"].startswith("T") or is_frozen(pid):
        return "it is stopped or frozen"
    if Headroom(pid, status).is_tight:
        return "it is near its memory limit"
    if _is_near_another_limit(pid, status):
        return "it is near a limit on tasks, address space or committed memory"
    if pinned_bytes(pid, status):
        return "it may have pinned memory"
    if interpreter.layout["minor"] >= FORK_MAY_RAISE_FROM and status["Threads"] == "1":
        return "a second thread could make its os.fork() raise"
    if processor.has_shadow_stack(status):
        return "it has a shadow stack"
    if is_gil_kept(interpreter, KEPT_GIL_SECONDS):
        return "one of its threads keeps the GIL"
    if not (processor.CAN_BORROW_THREADS or is_listening(pid)):
        return f"on {processor.MACHINE} only a process that listens can be cloned"
    if procfs.has_memory_that_forks_lack(pid):
        return "a clone would lack some of its memory"
    return FILTERED if is_filtered(pid) else None


def has_threads_running_at_once(interpreter: Interpreter) -> bool:
    """Then a copy will hardly find them all at a safe instant, to which a clone brings them."""
    try:
        return len(attached_threads(interpreter)) > 1
    except OSError:  # the list of threads changed as it was read
        return interpreter.is_free_threaded


def _is_near_another_limit(pid: int, status: dict[str, str]) -> bool:
    try:
        require_room_under_limits(pid, status)
    except LeakhuntError:
        return True
    return False
