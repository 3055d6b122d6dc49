"""References that can be given up, in the model and in an experiment alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from leakhunt.heap.arrays import distinct
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.snapshot import ROOT, Array, Snapshot


class How(IntEnum):
    """How a reference is given up. All but CLEAR put None in the reference's place."""

    CLEAR = 0
    SET_ITEM = 1
    SET_ATTRIBUTE = 2
    SET_CELL = 3


class Cut(NamedTuple):
    how: How
    holder: int
    edge: int = 0  # which reference, unless it is all of them
    key: int = ROOT
    name: str = ""


@dataclass(frozen=True)
class Freed:
    objects: Array  # a mask
    arenas: int  # that go back to the system
    table_bytes: int = 0  # by how much the containers that were emptied shrink


def cut_edges(snapshot: Snapshot, cuts: list[Cut]) -> Array:
    cleared = snapshot.edges_of(emptied_by(cuts))
    edges = distinct(
        cleared[snapshot.kinds(cleared) != Kind.CLASS], [cut.edge for cut in cuts if cut.how != How.CLEAR]
    ).astype(int)
    return np.asarray(edges[snapshot.labels_with(Flag.OWNS)[snapshot.edge_label[edges]]])


def emptied_by(cuts: Sequence[Cut]) -> Array:
    return np.array([cut.holder for cut in cuts if cut.how == How.CLEAR], int)
