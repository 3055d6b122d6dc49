"""The rules of rules.py that are about the tables of the interpreter and the standard library."""

import numpy as np

from leakhunt.diagnose.causes.custody import call_it_differently, library_of
from leakhunt.diagnose.finding import Advice
from leakhunt.diagnose.situation import Situation
from leakhunt.heap import roots
from leakhunt.heap.graph.following import follow
from leakhunt.heap.graph.spelling import own_name, short_name
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array

TEE = ("itertools._tee", "itertools._tee_dataobject")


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
    if not situation.is_under("loggerDict") or situation.holder_name not in ("loggerDict", "loggerMap"):
        return None
    return Advice(
        "Loggers are made with ever new names, and logging keeps each for the life of the process.",
        "Share one logger, and pass what varies through a LoggerAdapter or `extra`.",
    )


def log_handlers(situation: Situation) -> Advice | None:
    if situation.holder_name != "handlers" or not situation.passes("logging.Logger", "logging.RootLogger"):
        return None
    return Advice(
        "Handlers are added to a logger again and again.",
        "Set logging up once at start-up, or call removeHandler() and close() for each.",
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


def finalizers(situation: Situation) -> Advice | None:
    if not (record := situation.holds("weakref.finalize._Info")):
        return None
    snapshot, shapes = situation.heap.snapshot, situation.heap.shapes
    references = follow(snapshot, shapes.entries(shapes.of[record.obj]), Kind.ATTRIBUTE, "weakref")
    watched = follow(snapshot, references, Kind.WEAK)
    objects, counts = np.unique(watched, return_counts=True)
    cause = "weakref.finalize() keeps each callback and its arguments until the object dies"
    if 2 * len(objects) < len(watched):
        commonest = int(objects[counts.argmax()])
        name = own_name(snapshot, commonest) or f"one {snapshot.type_name(commonest)}"
        cause += f", and it is called again and again for {name}, which lives on."
        fix, suspect = "Call it only once for an object that lives on.", library_of(situation.heap.paths, commonest)
    elif _are_under_the_holder(situation, watched):
        cause += ", and these refer to the object, so it never does."
        fix, suspect = "Pass it no bound method of the object, and not the object itself.", None
    else:
        cause += ", and these objects do not."
        fix, suspect = "Find what keeps them, with `leakhunt why`, or call detach() on each finalizer.", None
    if not (caller := situation.custody.library):
        return Advice(cause, fix)
    if suspect and suspect != caller:
        return Advice(f"{cause} That is in {suspect}, and {caller} makes the calls.", call_it_differently(suspect))
    return Advice(f"{cause} {caller} makes the calls.", call_it_differently(caller))


def weak_keys(situation: Situation) -> Advice | None:
    if not any(hop.type == "weakref.WeakKeyDictionary" for hop in situation.above[-3:]):
        return None
    snapshot = situation.heap.snapshot
    edges = snapshot.edges_of(np.array([situation.holder]))
    keys = follow(snapshot, snapshot.edge_target[edges[snapshot.kinds(edges) == Kind.KEY]], Kind.WEAK)
    if not _are_under_the_holder(situation, keys):
        return None
    return Advice(
        "A WeakKeyDictionary holds its values strongly, so a value that refers to its key keeps the entry for ever.",
        "Have the value refer to its key weakly, or keep it as an attribute of the key.",
    )


def _are_under_the_holder(situation: Situation, objects: Array) -> bool:
    """Whether most of them have no better path than through the holder, which is meant not to keep them."""
    shapes = situation.heap.shapes
    is_under = shapes.below([int(shapes.of[situation.holder])])[shapes.of[objects[objects != ROOT]]]
    return bool(2 * is_under.sum() > len(is_under))


def abc_caches(situation: Situation) -> Advice | None:
    if not situation.is_under("_abc_impl"):
        return None
    return Advice(
        "Every isinstance() or issubclass() that fails against an ABC is remembered by each of the ABC's subclasses.",
        "Test `Base in cls.__mro__` instead, or use a base class that is not an ABC.",
    )
