"""Known causes of retained memory. Each rule recognises one mechanism or abstains, and the first to answer stands."""

import re
from collections.abc import Callable

from leakhunt import units
from leakhunt.diagnose.causes import concurrency, standard_library
from leakhunt.diagnose.causes.custody import call_it_differently, entrance, is_users, library_of
from leakhunt.diagnose.causes.native_owners import held_by_c
from leakhunt.diagnose.finding import Advice
from leakhunt.diagnose.growth.bounds import basis_of_limit
from leakhunt.diagnose.situation import Situation
from leakhunt.heap.graph.packages import dotted_name
from leakhunt.heap.graph.spelling import LRU_CACHE, own_name, short_name, wrapped_by
from leakhunt.heap.labels import Kind
from leakhunt.plugins import provided

Rule = Callable[[Situation], Advice | None]

# Two hops of one name are common by chance, as in `a.parent.parent`.
CHAIN_FROM = 3
BUFFERS = ("bytearray", "bytes", "str", "array.array", "_io.BytesIO", "_io.StringIO")
MAPPINGS = ("dict", "collections.defaultdict", "collections.OrderedDict", "collections.Counter")


def advise(situation: Situation) -> Advice:
    of_plugins: list[Rule] = provided("leakhunt.causes")
    if known := next(filter(None, (rule(situation) for rule in of_plugins)), None):
        return known
    rule, (cause, fix) = next((rule, advice) for rule in RULES if (advice := rule(situation)))
    library = situation.custody.library
    if not library and (calls := CALLED_AS.get(rule)) and not any(map(situation.is_users_name, calls)):
        return Advice(
            f"{cause} Your code never names {calls[0]}, so it is a library that does this.",
            "Call that library differently, making its objects once and reusing them, or upgrade it.",
        )
    if rule not in FIXED_BY_THE_KEEPER:
        return Advice(cause, fix)
    if not library:
        return Advice(f"{cause} This is in your own code." if situation.custody.is_users else cause, fix)
    paths, first = situation.heap.paths, entrance(situation)
    inside = f", inside {dotted_name(paths, first.obj)}" if first and rule is not kept_by_a_library else ""
    if not any(is_users(paths, hop.obj) for hop in situation.below):
        return Advice(f"{cause} It is {library} that keeps them{inside}.", call_it_differently(library))
    remedy = "Register each only once" if rule is listeners else "Give it only those that it has to keep"
    return Advice(
        f"{cause} They are your code's, and {library} keeps them for it.",
        f"{remedy}, or remove each when the work ends, with the call that {library} has for that.",
    )


def cached_function(situation: Situation) -> int | None:
    cache = next((hop for hop in situation.above[-2:] if hop.type == LRU_CACHE), None)
    snapshot = situation.heap.snapshot
    is_bounded = cache and (snapshot.bounds["limit"][snapshot.bounds["object"] == cache.obj] >= 0).any()
    if not cache or (is_bounded and situation.size_when_full is None):
        return None  # if anything, what grows is one of its results
    return wrapped_by(snapshot, cache.obj)


def lru_cache(situation: Situation) -> Advice | None:
    snapshot, function = situation.heap.snapshot, cached_function(situation)
    code, name = snapshot.code(function) if function else None, own_name(snapshot, function)
    if code and code.variables[:1] == ("self",):
        cause = f"The lru_cache on the method {name} has `self` in its keys, so it keeps every instance alive."
        fix = "Use functools.cached_property, or make the cache in __init__ so that it goes with the instance."
    elif function and situation.size_when_full is None:
        cause = f"The cache on {name or 'this function'} has no size limit, and keeps every argument and result."
        fix = "Give it one, as in lru_cache(maxsize=1024). functools.cache never has one."
    else:
        return None
    # The user's code may well name a library's function, and still has no say in its cache.
    if not (library := situation.owner and library_of(situation.heap.paths, situation.owner.obj)):
        return Advice(cause, fix)
    return Advice(
        f"{cause} This is inside {library}, not in your code.",
        f"Upgrade {library}, or call it in a way that does not give the cache ever new arguments."
        " Until then, call cache_clear() on it now and then.",
    )


def large_bound(situation: Situation) -> Advice | None:
    if situation.size_when_full is None or concurrency.backlog(situation):
        return None
    shapes = situation.heap.shapes
    return Advice(
        f"{situation.holder_name} is bounded, but at this rate it will hold {units.size(situation.size_when_full)}"
        f" when full.{basis_of_limit(shapes, shapes.of[situation.holder])}",
        "Lower its limit, unless the process has room for that.",
    )


def raised_again(situation: Situation) -> Advice | None:
    if situation.holder_type != "traceback" or "tb_next" not in [hop.name for hop in situation.below]:
        return None
    cause = (
        "One exception object is raised again and again. Each time its traceback gets longer,"
        " and keeps the locals of more calls."
    )
    # The exception's own class says nothing of who raises it.
    paths, snapshot = situation.heap.paths, situation.heap.snapshot
    owners = [hop for hop in situation.above if "BaseException" not in snapshot.base_names(hop.obj)]
    owner = next((hop for hop in reversed(owners) if is_users(paths, hop.obj) or library_of(paths, hop.obj)), None)
    if owner and (library := library_of(paths, owner.obj)):
        return Advice(
            f"{cause} This is inside {library}, not in your code.",
            f"Upgrade {library}. Until then, set error.__traceback__ to None where you catch it.",
        )
    return Advice(cause, "Raise a new exception each time, or raise it with .with_traceback(None).")


def stored_exceptions(situation: Situation) -> Advice | None:
    if situation.holds("traceback") or (
        situation.below and "BaseException" in situation.heap.snapshot.base_names(situation.below[0].obj)
    ):
        return Advice(
            f"Exceptions are kept in {situation.holder_name}. Each one's traceback keeps every local of the calls"
            " that failed.",
            "Keep traceback.format_exception(error) instead, or set error.__traceback__ to None,"
            " and bound the collection.",
        )
    return None


def unfinished_generators(situation: Situation) -> Advice | None:
    if not (generator := situation.holds("generator", "async_generator")):
        return None
    return Advice(
        f"Generators of {situation.function_name(generator.obj)}() are kept half-read, and each keeps its locals.",
        f"Remove each from {situation.holder_name} when its reader is done, or close() it.",
    )


def listeners(situation: Situation) -> Advice | None:
    callback = next((hop for hop in situation.below if hop.type not in ("tuple", "list", "dict", "set")), None)
    if not callback or callback.type not in ("function", "method", "functools.partial"):
        return None
    cell = next((hop.name for hop in situation.below if hop.kind in (Kind.CELL, Kind.DEFAULT)), None)
    if callback.type == "method":
        return Advice(
            f"Bound methods are added to {situation.holder_name} and never removed. Each keeps its whole instance.",
            "Remove the listener when its owner is done, or keep a weakref.WeakMethod.",
        )
    what = (
        f"the closure {situation.function_name(callback.obj)} captures `{cell}`"
        if cell
        else "each keeps what it refers to"
    )
    return Advice(
        f"Callbacks are added to {situation.holder_name} and never removed, and {what}.",
        "Remove the callback when the work ends, or capture only what it needs.",
    )


def wrappers(situation: Situation) -> Advice | None:
    if situation.holder_swells or sum(hop.type == "function" for hop in situation.below) < CHAIN_FROM:
        return None
    return Advice(
        "A function is wrapped again and again, and each wrapper keeps the one before.",
        "Wrap it once, or put the original back when the work ends.",
    )


def mutable_default(situation: Situation) -> Advice | None:
    names = [hop.name for hop in situation.above[-2:]]
    if not situation.above or not (situation.above[-1].kind == Kind.DEFAULT or names[0] == "__kwdefaults__"):
        return None
    return Advice(
        f"The default of `{situation.holder_name}` is made once, so every call adds to the same"
        f" {short_name(situation.holder_type)}.",
        "Default to None, and make a new one in the function.",
    )


def classes_made_at_run_time(situation: Situation) -> Advice | None:
    snapshot = situation.heap.snapshot
    if not any(hop.obj in snapshot.class_names for hop in situation.below):
        return None
    return Advice(
        f"Classes are made as the program runs, and {situation.holder_name} keeps each. A class takes kilobytes.",
        "Make each class once, at module level or behind a cache, or register them weakly.",
    )


def memory_views(situation: Situation) -> Advice | None:
    if not situation.holds("memoryview"):
        return None
    return Advice(
        f"{situation.holder_name} keeps memoryviews, and each memoryview keeps the whole of its buffer.",
        "Remove each when it is done with. If it shows only a part of the buffer, store bytes(view) instead.",
    )


def growing_buffer(situation: Situation) -> Advice | None:
    if situation.holder_type not in BUFFERS:
        return None
    return Advice(
        f"One {short_name(situation.holder_type)}, {situation.holder_name}, is added to and never cut back.",
        "Delete what has been consumed, or write it out and start a new one.",
    )


def growing_chain(situation: Situation) -> Advice | None:
    names = [hop.name for hop in situation.below if hop.name]
    if not names or names.count(names[0]) < CHAIN_FROM or situation.holder_swells:
        return None
    return Advice(
        f"Each object keeps another through `{names[0]}`, so the first keeps the whole chain.",
        f"Set `{names[0]}` to None once the older object is not needed, or make it a weak reference.",
    )


def ever_larger_copies(situation: Situation) -> Advice | None:
    if not (replaced := situation.replaced):
        return None
    if replaced.obj == situation.holder and situation.keeper not in (None, situation.holder_type):
        return None  # how a library adds to its own table is its business
    return Advice(
        f"{replaced.name} is replaced by an ever larger {short_name(replaced.type)},"
        " which has all that the last one had.",
        "Keep only its latest part, or write it out and start afresh.",
    )


def kept_by_a_library(situation: Situation) -> Advice | None:
    if not situation.keeper or not situation.holder_swells:
        return None
    relation = "an instance" if situation.keeper == situation.holder_type else "a part"
    is_a_global = situation.holder_name == situation.keeper
    where = situation.keeper if is_a_global else f"{situation.holder_name}, {relation} of {situation.keeper},"
    return Advice(
        f"Entries are added to {where} and are not removed.",
        "Add each only once, or use the library's own call to remove, close or replace it. If the library adds them"
        " by itself, upgrade it.",
    )


def unbounded_mapping(situation: Situation) -> Advice | None:
    if situation.holder_type not in MAPPINGS or not situation.holder_swells:
        return None
    if re.search("cache|memo(?!r)", situation.holder_name, re.IGNORECASE):
        return Advice(
            f"{situation.holder_name} is a cache with no size limit and ever new keys.",
            "Evict old entries: use functools.lru_cache(maxsize=...), or a cache with a time to live.",
        )
    snapshot = situation.heap.snapshot
    has_instances = any(snapshot.types["is_python_class"][snapshot.type[hop.obj]] for hop in situation.below[:1])
    fix = "Delete each key when its work is done, or bound the dict."
    if has_instances and situation.custody.is_users:
        fix += " Or use a weakref.WeakValueDictionary."
    return Advice(f"Keys are added to {situation.holder_words} faster than they are removed.", fix)


def anything_else(situation: Situation) -> Advice:
    if situation.holder_swells:
        return Advice(
            f"Items are added to {situation.holder_words} faster than they are removed.",
            "Discard them when they are done with, on every way out of the work."
            if situation.holder_type == "set"
            else "Remove them when they are done with, or keep only the latest: collections.deque(maxlen=...).",
        )
    return Advice(
        f"The objects in {situation.holder_name} are no more in number, but hold more and more.",
        "Drop the last reference on the path when it is done with, or keep only the part that is needed.",
    )


RULES: list[Rule] = [
    lru_cache,
    large_bound,
    held_by_c,
    standard_library.being_built,
    standard_library.exit_handlers,
    standard_library.loggers,
    standard_library.log_handlers,
    concurrency.endless_threads,
    concurrency.context_variables,
    standard_library.new_modules,
    standard_library.recording_mocks,
    standard_library.warning_registries,
    standard_library.finalizers,
    standard_library.weak_keys,
    wrappers,
    mutable_default,
    concurrency.thread_locals,
    standard_library.abc_caches,
    concurrency.executor_backlog,
    concurrency.backlog,
    concurrency.pending_tasks,
    concurrency.timers,
    concurrency.unsent_data,
    standard_library.exit_stacks,
    standard_library.unread_branches,
    raised_again,
    stored_exceptions,
    unfinished_generators,
    listeners,
    classes_made_at_run_time,
    memory_views,
    growing_buffer,
    growing_chain,
    ever_larger_copies,
    kept_by_a_library,
    unbounded_mapping,
    anything_else,
]
# The fix of each of these is a change to the code that keeps the objects, which is no use where that is a library's.
# The others say whose fault it is themselves, or have a fix that any caller can make.
FIXED_BY_THE_KEEPER: set[Rule] = {
    *(standard_library.exit_handlers, standard_library.exit_stacks, standard_library.weak_keys),
    *(concurrency.thread_locals, concurrency.pending_tasks, concurrency.timers),
    *(wrappers, mutable_default, stored_exceptions, unfinished_generators, listeners, classes_made_at_run_time),
    *(memory_views, growing_buffer, growing_chain, ever_larger_copies, kept_by_a_library, unbounded_mapping),
    anything_else,
}
# The fix of each of these is a change to a call, which is a library's if the user's code has none of these names.
CALLED_AS: dict[Rule, tuple[str, ...]] = {
    standard_library.loggers: ("getLogger", "getChild"),
    standard_library.log_handlers: ("addHandler", "handlers", "basicConfig", "dictConfig", "fileConfig"),
    standard_library.exit_handlers: ("atexit", "register"),
    standard_library.abc_caches: ("isinstance", "issubclass"),
    standard_library.warning_registries: ("warn", "warn_explicit"),
}
