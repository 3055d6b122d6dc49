"""Known causes of retained memory. Each rule recognises one mechanism or abstains, and the first to answer stands."""

import re
from collections.abc import Callable

from leakhunt import units
from leakhunt.diagnose.causes import concurrency
from leakhunt.diagnose.finding import Advice
from leakhunt.diagnose.growth.bounds import basis_of_limit
from leakhunt.diagnose.situation import Situation
from leakhunt.heap import roots
from leakhunt.heap.graph.spelling import short_name
from leakhunt.heap.labels import Kind
from leakhunt.plugins import provided

Rule = Callable[[Situation], Advice | None]

# Two hops of one name are common by chance, as in `a.parent.parent`.
CHAIN_FROM = 3
LRU_CACHE = "functools._lru_cache_wrapper"
BUFFERS = ("bytearray", "bytes", "str", "array.array", "_io.BytesIO", "_io.StringIO")
MAPPINGS = ("dict", "collections.defaultdict", "collections.OrderedDict", "collections.Counter")
TEE = ("itertools._tee", "itertools._tee_dataobject")
CLASSES = ("type", "abc.ABCMeta", "enum.EnumMeta", "enum.EnumType")


def advise(situation: Situation) -> Advice:
    rules: list[Rule] = [*provided("leakhunt.causes"), *RULES]
    return next(filter(None, (rule(situation) for rule in rules)), None) or anything_else(situation)


def cached_function(situation: Situation) -> int | None:
    cache = next((hop for hop in situation.above[-2:] if hop.type == LRU_CACHE), None)
    snapshot = situation.heap.snapshot
    is_bounded = cache and (snapshot.bounds["limit"][snapshot.bounds["object"] == cache.obj] >= 0).any()
    if is_bounded and situation.size_when_full is None:
        return None  # what grows is one of its results
    attributes = snapshot.referent(cache.obj, Kind.NAMESPACE) if cache else None
    if not cache or not attributes:
        return None
    return snapshot.referent(attributes, Kind.VALUE, "__wrapped__")


def lru_cache(situation: Situation) -> Advice | None:
    function = cached_function(situation)
    code = situation.heap.snapshot.code(function) if function else None
    if code and code.variables[:1] == ("self",):
        return Advice(
            f"The lru_cache on the method {code.name} has `self` in its keys, so it keeps every instance alive.",
            "Use functools.cached_property, or make the cache in __init__ so that it goes with the instance.",
        )
    if code and situation.size_when_full is None:
        return Advice(
            f"The cache on {code.name} has no size limit, and keeps every argument and result.",
            "Give it one, as in lru_cache(maxsize=1024). functools.cache never has one.",
        )
    return None


def large_bound(situation: Situation) -> Advice | None:
    if situation.size_when_full is None or concurrency.backlog(situation):
        return None
    shapes = situation.heap.shapes
    return Advice(
        f"{situation.holder_name} is bounded, but at this rate it will hold {units.size(situation.size_when_full)}"
        f" when full.{basis_of_limit(shapes, shapes.of[situation.holder])}",
        "Lower its limit, unless the process has room for that.",
    )


def held_by_c(situation: Situation) -> Advice | None:
    if not (variable := next((hop.name for hop in situation.hops if hop.kind == Kind.STATIC), None)):
        return None
    return Advice(
        f"C code keeps these objects in a table that {variable} points to.",
        "Call whatever that extension has to unregister or clear them, or upgrade it.",
    )


def being_built(situation: Situation) -> Advice | None:
    if situation.hops[0].name != roots.NATIVE_STACKS:
        return None
    return Advice(
        "A C call that has not returned, such as list() or sorted(),"
        f" is collecting items in a {short_name(situation.holder_type)}.",
        "If its input has no end, or is very large, take the items one at a time instead.",
    )


def exit_handlers(situation: Situation) -> Advice | None:
    if situation.hops[0].name not in (roots.ATEXIT_CALLBACKS, "atexit"):
        return None
    return Advice(
        "Callbacks are registered with atexit again and again, and it keeps each until the process ends.",
        "Call atexit.unregister() when the work is done, or register one callback for all of it.",
    )


def exit_stacks(situation: Situation) -> Advice | None:
    if situation.holder_name != "_exit_callbacks":
        return None
    return Advice(
        "Contexts are entered on an ExitStack that lives on, and none is left until it closes.",
        "Give each request or job a `with` block, or an ExitStack, of its own.",
    )


def unread_branches(situation: Situation) -> Advice | None:
    if situation.holder_type not in TEE:
        return None
    return Advice(
        f"{situation.holder_name} is a branch of itertools.tee() that lags behind,"
        " and keeps all that the other has read.",
        "Read the branches in step, or drop the one that is not used.",
    )


def loggers(situation: Situation) -> Advice | None:
    if situation.is_under("loggerDict") and situation.holder_name in ("loggerDict", "loggerMap"):
        return Advice(
            "Loggers are made with ever new names, and logging keeps each for the life of the process.",
            "Share one logger, and pass what varies through a LoggerAdapter or `extra`.",
        )
    if situation.holder_name == "handlers" and situation.passes("logging.Logger", "logging.RootLogger"):
        return Advice(
            "Handlers are added to a logger again and again.",
            "Set logging up once at start-up, or call removeHandler() and close() for each.",
        )
    return None


def stored_exceptions(situation: Situation) -> Advice | None:
    names = [hop.name for hop in situation.below]
    if situation.holder_type == "traceback" and "tb_next" in names:
        return Advice(
            "One exception object is raised again and again. Each time its traceback gets longer,"
            " and keeps the locals of more calls.",
            "Raise a new exception each time, or raise it with .with_traceback(None). If a library does this,"
            " upgrade it.",
        )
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


def new_modules(situation: Situation) -> Advice | None:
    if [hop.name for hop in situation.above if hop.name] != ["sys", "modules"]:
        return None
    return Advice(
        "Modules are loaded under ever new names, and sys.modules keeps each with all its globals.",
        "Load each once, or delete it from sys.modules when it is done with.",
    )


def recording_mocks(situation: Situation) -> Advice | None:
    if not any(hop.type.startswith("unittest.mock.") for hop in situation.above):
        return None
    return Advice(
        "A mock records every call with its arguments.", "Call reset_mock(), or use a plain function instead."
    )


def warning_registries(situation: Situation) -> Advice | None:
    if not situation.is_under("__warningregistry__"):
        return None
    return Advice(
        "Warnings are issued with ever new texts, and the module remembers each so as to show it only once.",
        "Keep what varies out of the text, or log it instead.",
    )


def weak_in_vain(situation: Situation) -> Advice | None:
    if situation.holds("weakref.finalize._Info"):
        return Advice(
            "weakref.finalize() keeps each callback and its arguments until the object dies, and these objects do not.",
            "Call it only once for an object that lives on. Let neither refer to the object: pass no bound method of"
            " it, and not the object itself.",
        )
    if any(hop.type == "weakref.WeakKeyDictionary" for hop in situation.above[-3:]):
        return Advice(
            "A WeakKeyDictionary holds its values strongly, so a value that refers to its key keeps the entry for"
            " ever.",
            "Have the value refer to its key weakly, or keep it as an attribute of the key.",
        )
    return None


def mutable_default(situation: Situation) -> Advice | None:
    names = [hop.name for hop in situation.above[-2:]]
    if not situation.above or not (situation.above[-1].kind == Kind.DEFAULT or names[0] == "__kwdefaults__"):
        return None
    return Advice(
        f"The default of `{situation.holder_name}` is made once, so every call adds to the same"
        f" {short_name(situation.holder_type)}.",
        "Default to None, and make a new one in the function.",
    )


def abc_caches(situation: Situation) -> Advice | None:
    if not situation.is_under("_abc_impl"):
        return None
    return Advice(
        "Every isinstance() or issubclass() that fails against an ABC is remembered by each of the ABC's subclasses.",
        "Test `Base in cls.__mro__` instead, or use a base class that is not an ABC.",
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
        f"{situation.holder_name} keeps memoryviews, and each memoryview keeps the whole buffer that it was cut from.",
        "Store bytes(view) instead, and remove it when it is done with.",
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
    return Advice(
        f"Entries are added to {situation.holder_name}, {relation} of {situation.keeper}, and are not removed.",
        "Add each only once, or use the library's own call to remove, close or replace it. If the library adds them"
        " by itself, upgrade it.",
    )


def unbounded_mapping(situation: Situation) -> Advice | None:
    if situation.holder_type not in MAPPINGS or not situation.holder_swells:
        return None
    if re.search("cache|memo|seen", situation.holder_name, re.IGNORECASE):
        return Advice(
            f"{situation.holder_name} is a cache with no size limit and ever new keys.",
            "Evict old entries: use functools.lru_cache(maxsize=...), or a cache with a time to live.",
        )
    snapshot = situation.heap.snapshot
    has_instances = any(snapshot.types["is_python_class"][snapshot.type[hop.obj]] for hop in situation.below[:1])
    fix = "Delete each key when its work is done, or bound the dict."
    if has_instances:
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
    being_built,
    exit_handlers,
    loggers,
    concurrency.endless_threads,
    concurrency.context_variables,
    new_modules,
    recording_mocks,
    warning_registries,
    weak_in_vain,
    wrappers,
    mutable_default,
    concurrency.thread_locals,
    abc_caches,
    concurrency.executor_backlog,
    concurrency.backlog,
    concurrency.pending_tasks,
    concurrency.timers,
    concurrency.unsent_data,
    exit_stacks,
    unread_branches,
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
]
