"""Finds code that takes items out of a holder, or replaces it. Such a holder may only be waiting to be emptied."""

from leakhunt.diagnose.blame.bytecode import Expression, Statement
from leakhunt.diagnose.blame.inference import added_to
from leakhunt.diagnose.blame.loaded_code import LoadedCode, Site
from leakhunt.diagnose.blame.ranking import SET_UP, matching
from leakhunt.diagnose.blame.referent import Referent
from leakhunt.heap.snapshot import Array

REMOVING_METHODS = (
    *("pop", "popitem", "popleft", "clear", "remove", "discard", "difference_update", "intersection_update"),
    *("truncate", "get_nowait", "__delitem__"),
)
REMOVING_FUNCTIONS = ("heappop", "heappushpop", "heapreplace")


def removing_sites(loaded: LoadedCode, holders: Array) -> list[Site]:
    """Likeliest first. Code that has not run yet counts, as a sweep that is due in a minute has not."""
    referent = Referent(loaded, holders)
    replacing = [site for site in matching(loaded, referent, _replaced) if site.code.name not in SET_UP]
    # Giving it another name in a function, as in `rows = self.rows`, replaces nothing.
    replacing = [site for site in replacing if site.statement.target.hops or site.statement.target.scope != "local"]
    removing = [site for site in matching(loaded, referent, removed_from) if not _undoes_its_own_call(loaded, site)]
    return removing + replacing + _own_methods(loaded, holders)


def _undoes_its_own_call(loaded: LoadedCode, site: Site) -> bool:
    """As in `jobs.append(job)` and then `jobs.remove(job)`. That waits for nothing, unless the calls are under way."""
    statement = site.statement
    holder, items = removed_from(statement), {each for each in statement.values if each.scope == "local"}
    others = (each.statement for each in loaded.sites_in(site.code_object))
    is_added_here = any(added_to(other) == holder and items & set(other.values) for other in others)
    return is_added_here and loaded.calls_under_way(site.code_object) <= 1


def removed_from(statement: Statement) -> Expression | None:
    if statement.action == "delete item" or (statement.action == "set item" and _is_slice_assignment(statement)):
        return statement.target
    if statement.called in REMOVING_FUNCTIONS and statement.values:
        return statement.values[0]
    return statement.target.receiver if statement.target.hops and statement.called in REMOVING_METHODS else None


def _is_slice_assignment(statement: Statement) -> bool:
    """As in `rows[:] = [...]`, where neither the new items nor the slice has a name."""
    return all(value.scope == "unknown" for value in statement.values)


def _replaced(statement: Statement) -> Expression | None:
    return statement.target if statement.action == "assign" else None


def _own_methods(loaded: LoadedCode, holders: Array) -> list[Site]:
    """A subclass of a container evicts through super(), which no expression names."""
    methods = loaded.methods_of(loaded.snapshot.class_of(int(holders[0]))) if len(holders) else set()
    return [site for site in loaded.sites(methods) if site.statement.called in REMOVING_METHODS]
