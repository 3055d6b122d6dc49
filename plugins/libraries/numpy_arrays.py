"""numpy's arrays, which own references and memory that the collector is not told of. pandas is built on them."""

from leakhunt.capture.recipes import ArrayData, Condition, Field, Recipe, Records
from leakhunt.diagnose.containers import Container
from leakhunt.diagnose.finding import Advice
from leakhunt.diagnose.situation import Hop, Situation
from leakhunt.heap.labels import Kind

# Offsets in PyArrayObject and PyArray_Descr, which numpy's ABI has kept from 1.x through 2.x.
DATA, RANK, SHAPE, STRIDES, BASE, DTYPE, FLAGS = 16, 24, 32, 40, 48, 56, 64
DTYPE_CHARACTER = 25
OWNS_DATA = 4
# A copy of a view that shows more of its base than this would save too little to be the fix.
SMALL_PART = 0.5

TYPES = [
    Recipe(
        "numpy.ndarray",
        fields=(Field("base", BASE), Field("dtype", DTYPE)),
        has_true_sizeof=True,
        array=ArrayData(
            DATA,
            RANK,
            SHAPE,
            is_owned=Condition(FLAGS, OWNS_DATA, mask=OWNS_DATA),
            holds_objects=Condition(DTYPE_CHARACTER, ord("O"), pointer=DTYPE),
            records=Records(Condition(DTYPE_CHARACTER, ord("V"), pointer=DTYPE), STRIDES),
        ),
    )
]
CONTAINERS = [Container("numpy.ndarray", is_fixed_in_size=True)]


def views(situation: Situation) -> Advice | None:
    """Much else has a base, such as a reshaped or masked array, or a data frame's block, and shows all of it."""
    for view, base in zip(situation.hops, situation.hops[1:], strict=False):
        if base.name == "base" and base in situation.below and _is_a_small_part(situation, view, base):
            if situation.custody.library:
                return None
            bounded = " Remove them when they are done with, too." if situation.holder_swells else ""
            return Advice(
                f"{situation.holder_name} keeps numpy views, and each view keeps the whole array that it was cut from.",
                f"Store a copy of the slice, as in array[-8:].copy().{bounded}",
            )
    return None


def _is_a_small_part(situation: Situation, view: Hop, base: Hop) -> bool:
    """Lengths can be compared only between arrays of one dtype."""
    snapshot = situation.heap.snapshot
    shown, kept = (snapshot.bounds["length"][snapshot.bounds["object"] == hop.obj].sum() for hop in (view, base))
    dtypes = {snapshot.referent(hop.obj, Kind.ATTRIBUTE, "dtype") for hop in (view, base)}
    return len(dtypes) == 1 and kept > 0 and shown <= SMALL_PART * kept


def concatenation(situation: Situation) -> Advice | None:
    if situation.holder_type != "numpy.ndarray" or situation.below or situation.replaced or situation.custody.library:
        return None
    return Advice(
        f"{situation.holder_name} is replaced by an ever larger array, which has all that the last one had.",
        "Keep a copy of only its latest part, or write it out and start afresh.",
    )


CAUSES = [views, concatenation]
