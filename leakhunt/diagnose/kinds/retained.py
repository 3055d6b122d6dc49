"""Objects that pile up under a root that can be named."""

import numpy as np

from leakhunt.diagnose.blame.inference import blame
from leakhunt.diagnose.blame.loaded_code import LoadedCode
from leakhunt.diagnose.blame.removal import removing_sites
from leakhunt.diagnose.causes.rules import advise, cached_function
from leakhunt.diagnose.causes.threads import crowd_of, where_they_wait
from leakhunt.diagnose.finding import Advice, Evidence, Finding, fingerprint_of
from leakhunt.diagnose.kinds.pile import Pile
from leakhunt.diagnose.situation import Situation
from leakhunt.heap.labels import Flag, Kind


def finding(pile: Pile, loaded: LoadedCode, infers_line: bool = True) -> Finding:
    cause, fix = advise(pile.situation)
    source, pointers = blame(loaded, pile.situation, pile.holders) if infers_line else (None, [])
    if definition := pile.situation.definition(cached_function(pile.situation)):
        pointers.append(Evidence("measured", "cache at", str(definition)))
    removers = removing_sites(loaded, pile.holders) if pile.is_growing and infers_line else []
    # The line that puts a larger object in the holder's place takes nothing out.
    removers = [site for site in removers if site.source != source or site.statement.action != "assign"]
    if removers and not pile.has_lost_items and loaded.is_users(removers[0].code):
        text = f"{removers[0].source}. It took nothing out. If it waits for a limit or a time, hunt for longer."
        pointers.append(Evidence("inferred", "removes at", text))
    return Finding(
        kind="retained",
        path=pile.path,
        former_path=pile.former_path,
        identity=pile.identity,
        former_fingerprints=_as_lost_references(pile.situation),
        advice=Advice(cause if pile.is_growing else f"If it grows: {cause}", fix),
        may_be_emptied=bool(removers) or pile.has_lost_items,
        source=source,
        library=crowd.library if (crowd := crowd_of(pile.situation)) else pile.situation.custody.library,
        evidence=[*where_they_wait(pile.situation), *pile.evidence, *pointers],
        members=pile.members,
        holders=np.concatenate([pile.holders, pile.sharers]),
        cuts=pile.cuts,
        **pile.measured,
    )


def _as_lost_references(situation: Situation) -> list[str]:
    """Release 0.1.0 did not look into an array's records, and so found no owner for the objects in them."""
    snapshot, paths = situation.heap.snapshot, situation.heap.paths
    items = [hop for hop in situation.below if hop.kind == Kind.ITEM]
    in_records = [hop for hop in items if snapshot.label(paths.parent_edge[hop.obj]).flags & Flag.POSSIBLE]
    return [fingerprint_of("refcount", hop.type) for hop in in_records[:1]]
