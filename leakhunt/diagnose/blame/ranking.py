"""Finds the statements that are about some objects, and puts the likeliest first."""

from collections.abc import Callable
from dataclasses import replace

from leakhunt.diagnose.blame.bytecode import Expression, Statement
from leakhunt.diagnose.blame.loaded_code import LINE_HAS_RUN, LoadedCode, Site
from leakhunt.diagnose.blame.referent import ALIAS_DEPTH, LIKELY, SURE, Referent
from leakhunt.diagnose.situation import Situation
from leakhunt.heap.labels import Kind

CONSTRUCTORS = ("__init__", "__new__", "__post_init__")
SET_UP = ("<module>", *CONSTRUCTORS)


def matching(
    loaded: LoadedCode, referent: Referent, written: Callable[[Statement], Expression | None], only_users: bool = False
) -> list[Site]:
    """The statements that write to the referent, best first."""
    containers = referent.owners("[]")
    codes, scored = referent.codes | containers.codes | containers.owners("[]").codes, []
    for site in loaded.sites(loaded.of_users(codes) if only_users else codes):
        expression = written(site.statement)
        if not expression:
            continue
        # Assigning to a local that is another name for the referent replaces nothing, so no aliases are followed.
        rebinds_variable = site.statement.action == "assign" and not expression.hops
        if certainty := referent.match(site, expression, depth=ALIAS_DEPTH if rebinds_variable else 0):
            scored.append((certainty, site))
    sure = [site for certainty, site in scored if certainty == SURE]
    likely = [site for certainty, site in scored if certainty == LIKELY]
    # A match by name alone counts only where it is the only one of its kind.
    of_user = [site for site in likely if loaded.is_users(site.code)]
    sites = sure + (of_user if len({site.source for site in of_user}) == 1 else [])
    return sorted(
        sites, key=lambda site: (not loaded.is_users(site.code), site not in sure, _doubts(loaded, site), site.source)
    )


def ranked(loaded: LoadedCode, sites: list[Site]) -> list[Site]:
    return sorted(sites, key=lambda site: (_doubts(loaded, site), site.source))


def _doubts(loaded: LoadedCode, site: Site) -> tuple[bool, bool, bool, int, bool, bool]:
    """A sort key: the reasons to doubt that this statement is the one, the weightiest first."""
    is_constructor, is_top_level = site.code.name in CONSTRUCTORS, site.code.name == "<module>"
    statement = site.statement
    adds_a_constant = statement.action != "assign" and all(value.scope == "unknown" for value in statement.values[:1])
    signs = loaded.signs_of_running(site)
    return (
        not loaded.is_users(site.code),
        is_constructor and not site.is_loose,
        _only_updates(loaded, site),
        -signs,
        is_top_level,
        adds_a_constant and not site.is_loose,
    )


def is_toss_up(loaded: LoadedCode, situation: Situation, sites: list[Site]) -> bool:
    """Whether another line is just as likely as the first, and yet perhaps only one of them adds to the holder."""
    if not any(_doubts(loaded, site) == _doubts(loaded, sites[0]) and site.source != sites[0].source for site in sites):
        return False
    # Constants are not in a snapshot, so `handlers["open"]` and `handlers["close"]` look the same.
    by_constant = (
        "[]" in sites[0].statement.target.hops and situation.above[-1].kind == Kind.VALUE and situation.above[-1].name
    )
    return sites[0].is_loose or bool(by_constant) or loaded.signs_of_running(sites[0]) < LINE_HAS_RUN


def _only_updates(loaded: LoadedCode, site: Site) -> bool:
    """`d[key] = f(d[key])` would fail for a key that is new."""
    item = replace(site.statement.target, hops=(*site.statement.target.hops, "[]"))
    on_the_line = [each.statement for each in loaded.sites_in(site.code_object) if each.source == site.source]
    return site.statement.action == "set item" and any(item in statement.values for statement in on_the_line)
