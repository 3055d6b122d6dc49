"""Infers the line that makes a holder grow, from the target's own bytecode. No line is better than a wrong one."""

from dataclasses import replace

import numpy as np

from leakhunt.diagnose.blame.bytecode import Expression, Statement
from leakhunt.diagnose.blame.items import ADDING_METHODS, Items
from leakhunt.diagnose.blame.libraries import Libraries, called_as
from leakhunt.diagnose.blame.loaded_code import LoadedCode, Site
from leakhunt.diagnose.blame.ranking import SET_UP, is_toss_up, matching, ranked
from leakhunt.diagnose.blame.referent import SURE, Referent
from leakhunt.diagnose.causes.concurrency import endless_threads, has_many_context_variables
from leakhunt.diagnose.causes.rules import cached_function
from leakhunt.diagnose.containers import library_containers
from leakhunt.diagnose.finding import Evidence, Source
from leakhunt.diagnose.situation import Hop, Situation
from leakhunt.heap import roots
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph.spelling import short_name
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import Array
from leakhunt.plugins import provided

ADDING_FUNCTIONS = ("heappush", "insort", "insort_left", "insort_right", "setattr")
ADDING_VERBS = ("add", "append", "put", "push", "write", "submit", "register", "subscribe", "connect", "call_", "set")
IMMUTABLE = ("str", "bytes", "tuple", "frozenset", "int")
# How many objects up the path to look for the user's own line, where the holder is inside a library's container.
REACH = 4
SHOWN = 3


def blame(loaded: LoadedCode, situation: Situation, holders: Array) -> tuple[Source | None, list[Evidence]]:
    """The line, and where else to look."""
    sites = _special_sites(loaded, situation)
    if sites is None:
        sites = list(filter(loaded.may_have_run, _writers(loaded, situation, holders)))
        items = Items(loaded, situation)
        sites = [site for site in sites if items.are_passed_at(site)] or sites or ranked(loaded, items.additions())
    sites = [site for site in sites if loaded.may_have_run(site)]
    sources = list(dict.fromkeys(site.source for site in sites))
    is_open = is_toss_up(loaded, situation, sites)
    not_blamed = sources if is_open else sources[1:]
    others = [source for source in not_blamed if loaded.heap.paths.modules.is_user_file(source.filename)]
    evidence = [Evidence("inferred", "may be at" if is_open else "also at", str(source)) for source in others[:SHOWN]]
    if not sites or not loaded.is_users(sites[0].code):
        callers = [caller for name in {called_as(site.code) for site in sites} for caller in loaded.callers_of(name)]
        callers = [caller for caller in callers if loaded.signs_of_running(caller)] or callers
        called_at = sorted({caller.source for caller in callers})
        evidence += [Evidence("inferred", "called at", str(source)) for source in called_at if len(called_at) <= SHOWN]
    if not sites or not loaded.is_users(sites[0].code) or situation.keeper:
        evidence += _definitions(loaded, situation)
    return None if is_open else next(iter(sources), None), evidence


def _special_sites(loaded: LoadedCode, situation: Situation) -> list[Site] | None:
    """For holders that the program's own statements never name. None if this is no such holder."""
    for rule in provided("leakhunt.blame"):
        if (found := rule(loaded, situation)) is not None:
            return list(found)
    if function := cached_function(situation):
        return _after_import(loaded, loaded.callers_of(situation.function_name(function)))
    if situation.hops[0].name in (roots.ATEXIT_CALLBACKS, "atexit"):
        sites = [site for site in loaded.callers_of("register") if site.statement.target.name in ("atexit", "register")]
        return _after_import(loaded, sites)
    if situation.is_under("__warningregistry__"):
        return _after_import(loaded, loaded.callers_of("warn"))
    if has_many_context_variables(situation):
        return _after_import(loaded, loaded.callers_of("ContextVar"))
    if endless_threads(situation):
        return _thread_starts(loaded, situation)
    if situation.holder_type == "traceback" and (index := _last_index(situation, "__traceback__")):
        exception = Referent(loaded, np.array([situation.above[index - 1].obj]))
        sites = matching(loaded, exception, lambda each: each.target if each.action == "raise" else None)
        snapshot = loaded.snapshot
        edges = snapshot.edges_of(np.flatnonzero(snapshot.of_types("frame")))
        failing = set(distinct(snapshot.edge_target[edges[snapshot.kinds(edges) == Kind.CODE]]).tolist())
        return [site for site in sites if site.code_object in failing]
    return None


def _after_import(loaded: LoadedCode, calls: list[Site]) -> list[Site]:
    return ranked(loaded, [replace(site, is_loose=True) for site in calls if site.code.name != "<module>"])


def _thread_starts(loaded: LoadedCode, situation: Situation) -> list[Site]:
    """The calls that make a thread with the target that these threads have, or of their class."""
    snapshot = loaded.snapshot
    thread = next((hop.obj for hop in situation.below if "threading.Thread" in snapshot.base_names(hop.obj)), None)
    if not thread:
        return []
    target = Referent(loaded, np.array([thread])).referents("_target")
    functions = [*target.objects.tolist(), *target.referents("__func__").objects.tolist()]
    names = {code.name for code in map(snapshot.code, functions) if code}
    class_name = short_name(snapshot.type_name(thread))
    calls = [site for site in loaded.sites(loaded.codes_using(class_name)) if site.statement.called == class_name]
    if class_name in ("Thread", "Timer"):
        return [site for site in calls if names & {value.last_name for value in site.statement.values}]
    return calls


def _last_index(situation: Situation, name: str) -> int:
    return max((index for index, hop in enumerate(situation.above) if hop.name == name), default=0)


def _writers(loaded: LoadedCode, situation: Situation, holders: Array) -> list[Site]:
    referent = Referent(loaded, holders)
    above = [hop for hop in situation.above if hop.kind != Kind.NAMESPACE]
    # A str, a data frame or the head of a chain is not added to: a larger one takes its place.
    replaced = situation.replaced
    fixed_in_size = [container.type_name for container in library_containers() if container.is_fixed_in_size]
    cannot_grow = situation.holder_type in IMMUTABLE or (situation.holder_type in fixed_in_size and not situation.below)
    if cannot_grow or (replaced and not situation.holder_swells):
        return _replacing(loaded, Referent(loaded, np.array([replaced.obj])) if replaced else referent)
    if not situation.holder_swells:
        link = next((hop.name for hop in situation.below if hop.kind != Kind.NAMESPACE), None)
        setters = _replacing(loaded, referent.referents(link)) if link else []
        # Otherwise the holders are items of a container, whose other items they replace.
        has_container = len(above) > 1 and above[-1].kind in (Kind.ITEM, Kind.VALUE) and not above[-1].name
        container = Referent(loaded, np.array([above[-2].obj])) if has_container else None
        sites = [site for site in setters if site.code.name not in SET_UP]
        sites = sites or (matching(loaded, container, added_to) if container else [])
        return sites or ranked(loaded, Libraries(loaded, situation).calls_that_make_items())
    sites = matching(loaded, referent, added_to) or _through_parameters(loaded, referent)
    if not sites and situation.holder_type == "collections.defaultdict":
        sites = matching(loaded, referent, _looked_up)
    if sites and loaded.is_users(sites[0].code):
        return sites
    libraries = Libraries(loaded, situation)
    by_user = _through_library(loaded, above, {site.code.name for site in sites})
    # Where the library has a container for each key, its calls may be about other keys.
    is_one_of_many = len(above) > 1 and above[-1].kind == Kind.VALUE and situation.above[-2].kind != Kind.NAMESPACE
    by_user = [replace(site, is_loose=site.is_loose or is_one_of_many) for site in by_user]
    by_user = by_user or ranked(loaded, libraries.calls_that_lead_to(sites) or libraries.calls_that_make_items())
    return by_user or sites or (_replacing(loaded, Referent(loaded, np.array([replaced.obj]))) if replaced else [])


def _replacing(loaded: LoadedCode, referent: Referent) -> list[Site]:
    sites = matching(loaded, referent, _replaced)
    if augmenting := [site for site in sites if site.statement.action == "augment"]:
        return augmenting
    later = [site for site in sites if site.code.name not in SET_UP] or sites
    # Where one function assigns its own variable several times, the first only sets it up.
    firsts = {site.code_object: site for site in sorted(later, key=lambda site: -site.statement.line)}
    is_set_up = [
        site
        for site in firsts.values()
        if site.code.name in SET_UP
        or (_is_variable(site.statement.target) and sum(other.code_object == site.code_object for other in later) > 1)
    ]
    return [site for site in later if site not in is_set_up]


def _is_variable(target: Expression) -> bool:
    return target.scope == "local" and not target.hops


def _through_parameters(loaded: LoadedCode, referent: Referent) -> list[Site]:
    """Where the referent is passed to one of the user's functions, and that adds to the parameter."""
    found = []
    for call in loaded.sites(loaded.of_users(referent.codes)):
        statement = call.statement
        if statement.action != "call":
            continue
        for position, value in enumerate(statement.values):
            if referent.match(call, value) == SURE:
                for site in loaded.sites(loaded.codes_named(statement.target.last_name)):
                    parameters = [
                        name for name in site.code.variables[: site.code.argument_count] if name not in ("self", "cls")
                    ]
                    wanted = [Expression("local", name, ()) for name in parameters[position : position + 1]]
                    found += [site] if added_to(site.statement) in wanted and loaded.is_users(site.code) else []
    return found


def _through_library(loaded: LoadedCode, above: list[Hop], adding_functions: set[str]) -> list[Site]:
    """The user's calls on a library's object that has the holder inside it: a queue.Queue, say, for its deque."""

    def receiver(statement: Statement) -> Expression | None:
        called = statement.target.last_name
        if (
            statement.action == "call"
            and statement.target.hops
            and (called in adding_functions or (called.startswith(ADDING_VERBS) and statement.values))
        ):
            return statement.target.receiver
        return statement.target if statement.action == "set item" and "__setitem__" in adding_functions else None

    for hop in reversed(above[-REACH:]):
        referent = Referent(loaded, np.array([hop.obj]))
        if sites := matching(loaded, referent, receiver, only_users=True):
            # A call of a module's function, such as logging.getLogger(), may be about something that is there already.
            sites = [replace(site, is_loose=hop.type == "module") for site in sites]
            return [site for site in sites if site.statement.called in adding_functions] or sites
        # Once the user's code has a name for it, what is further up is not a wrapper but something else.
        naming = loaded.sites(loaded.of_users(referent.codes))
        if any(referent.match(site, site.statement.target) == SURE for site in naming):
            break
    return []


def added_to(statement: Statement) -> Expression | None:
    target = statement.target
    if statement.action in ("set item", "augment"):
        return target
    called = target.last_name
    if statement.action == "call" and called in ADDING_FUNCTIONS and statement.values:
        return statement.values[0]
    if statement.action == "call" and target.hops and called in ADDING_METHODS:
        return target.receiver
    return None


def _looked_up(statement: Statement) -> Expression | None:
    """A defaultdict adds each key that it is asked for."""
    found = next((each for each in (statement.target, *statement.values) if "[]" in each.hops), None)
    return replace(found, hops=found.hops[: found.hops.index("[]")]) if found else None


def _replaced(statement: Statement) -> Expression | None:
    return statement.target if statement.action in ("assign", "augment") else None


def _definitions(loaded: LoadedCode, situation: Situation) -> list[Evidence]:
    """Where the user's own functions and classes among the leaked objects are defined."""
    snapshot, found = loaded.snapshot, {}
    for hop in situation.below:
        cls = snapshot.class_of(hop.obj)
        codes = (
            [
                code
                for obj in (hop.obj, *loaded.methods_of(cls))
                # Generated code, such as a dataclass's, has no file.
                if (code := snapshot.code(obj)) and loaded.is_users(code) and not code.filename.startswith("<")
            ]
            if cls
            else []
        )
        if codes:
            code = min(codes, key=lambda code: code.first_line)
            name = code.name if snapshot.code(hop.obj) else f"class {hop.type}"
            found[name] = Source(code.filename, code.first_line)
        if len(found) == SHOWN:
            break
    return [Evidence("inferred", "defined at", f"{source}  {name}") for name, source in found.items()]
