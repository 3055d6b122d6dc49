"""The rules of rules.py that are about threads, queues and event loops."""

from leakhunt import units
from leakhunt.diagnose.causes.threads import crowd_of
from leakhunt.diagnose.finding import Advice
from leakhunt.diagnose.situation import Situation
from leakhunt.heap import roots

SEVERAL = 3
TASKS = ("_asyncio.Task", "asyncio.tasks.Task")
FUTURES = ("_asyncio.Future", "asyncio.futures.Future", "concurrent.futures._base.Future")
QUEUES = ("queue.Queue", "queue.PriorityQueue", "queue.LifoQueue", "_queue.SimpleQueue", "asyncio.queues.Queue")
WORK_ITEMS = ("concurrent.futures.thread._WorkItem", "concurrent.futures.process._WorkItem")
WRITERS = ("Transport", "SSLProtocol")


def endless_threads(situation: Situation) -> Advice | None:
    if not (crowd := crowd_of(situation)):
        return None
    cause = "Threads are started and never end. Each keeps its target, its arguments and its locals."
    library = crowd.library
    if not library or (crowd.task and situation.is_users_name(situation.function_name(crowd.task))):
        return Advice(
            cause, "Stop each thread when its work is done (look for a close() or shutdown()), or share one pool."
        )
    return Advice(
        f"{cause} They work for {library}.",
        f"Close each {library} object that you are done with, or make one and reuse it."
        f" If you do so already, upgrade {library}.",
    )


def thread_locals(situation: Situation) -> Advice | None:
    if not (
        situation.passes("_thread._local") or situation.is_under(roots.THREAD_LOCALS) or _in_local_subclass(situation)
    ):
        return None
    return Advice(
        "A threading.local collects data. It is cleared only when its thread ends, and a pool's threads never do.",
        "Clear it at the end of each request or job.",
    )


def _in_local_subclass(situation: Situation) -> bool:
    heap = situation.heap
    return any("_thread._local" in heap.snapshot.base_names(hop.obj) for hop in situation.above[-4:])


def has_many_context_variables(situation: Situation) -> bool:
    are_many = any(total.name.endswith("ContextVar") and total.objects > SEVERAL for total in situation.types)
    return are_many and any(hop.type == "hamt" for hop in situation.above)


def context_variables(situation: Situation) -> Advice | None:
    if not situation.passes("_contextvars.Context", "Context") or not situation.passes("hamt"):
        return None
    if situation.passes(*TASKS):
        return None
    if has_many_context_variables(situation):
        return Advice(
            "Context variables are made as the program runs, and a context keeps each one that was set in it.",
            "Make each ContextVar once, at module level.",
        )
    if situation.holder_swells and any(hop.type == "hamt" for hop in situation.above[:-1]):
        return None  # what grows is the value of one variable
    return Advice(
        "A context outlives the work that set its variables. Every timer, callback and task copies the current one.",
        "Schedule long-lived work with context=contextvars.Context(), and reset() each variable after use.",
    )


def pending_tasks(situation: Situation) -> Advice | None:
    if situation.holds(*TASKS, "coroutine"):
        return Advice(
            f"Tasks pile up in {situation.holder_name}. One that waits keeps its locals,"
            " and one that is done its result.",
            "Give each a timeout or cancel it, and drop it when it ends: task.add_done_callback(tasks.discard).",
        )
    if situation.holds(*FUTURES):
        return Advice(
            f"Futures pile up in {situation.holder_name}, with their results and whatever waits on them.",
            "Remove each future in a `finally`, so that it also goes after a timeout or an error.",
        )
    return None


def backlog(situation: Situation) -> Advice | None:
    if not any(hop.type in QUEUES for hop in situation.above[-3:]):
        return None
    full = situation.size_when_full
    return Advice(
        "Items are put in a queue faster than they are taken out."
        + (f" It will hold {units.size(full)} when full." if full else ""),
        f"Give the queue a {'lower ' if full else ''}maxsize, so that producers wait,"
        " and check that its consumers are alive.",
    )


def timers(situation: Situation) -> Advice | None:
    if situation.holder_name != "_scheduled" or not situation.holds("asyncio.events.TimerHandle"):
        return None
    return Advice(
        "Timers pile up in the event loop. Each keeps its callback and arguments, and a repeating one never ends.",
        "Cancel each timer, or stop what renews it, when its work is done.",
    )


def unsent_data(situation: Situation, event_loop: str = "asyncio") -> Advice | None:
    """A plugin may give the package of another event loop, whose transports are named as asyncio's are."""
    if not any(hop.type.startswith(f"{event_loop}.") and hop.type.endswith(WRITERS) for hop in situation.above[-3:]):
        return None
    return Advice(
        "Data is written to a connection faster than its peer reads it, and waits in the write buffer.",
        "Await writer.drain() after each write, or close a connection whose get_write_buffer_size() stays high.",
    )


def executor_backlog(situation: Situation) -> Advice | None:
    if not situation.is_under("_work_queue", "_pending_work_items") or not situation.holds(*WORK_ITEMS):
        return None
    return Advice(
        "Work is submitted to an executor faster than its workers finish it, and its queue has no limit.",
        "Take a semaphore before each submit() and release it when the future is done. Check that no worker is stuck.",
    )
