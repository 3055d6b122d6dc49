"""Objects that pile up under a root that can be named."""

import numpy as np

from leakhunt.diagnose.blame.inference import blame
from leakhunt.diagnose.blame.loaded_code import LoadedCode
from leakhunt.diagnose.causes.rules import advise
from leakhunt.diagnose.finding import Advice, Finding
from leakhunt.diagnose.kinds.pile import Pile


def finding(pile: Pile, loaded: LoadedCode) -> Finding:
    cause, fix = advise(pile.situation)
    source, pointers = blame(loaded, pile.situation, pile.holders)
    return Finding(
        kind="retained",
        path=pile.path,
        identity=pile.identity,
        advice=Advice(cause if pile.is_growing else f"If it grows: {cause}", fix),
        source=source,
        evidence=[*pile.evidence, *pointers],
        members=pile.members,
        holders=np.concatenate([pile.holders, pile.sharers]),
        cuts=pile.cuts,
        **pile.measured,
    )
