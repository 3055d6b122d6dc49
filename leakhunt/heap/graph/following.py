"""Follows one reference from each of many objects at once."""

import numpy as np

from leakhunt.heap.arrays import distinct
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array, Snapshot


def follow(snapshot: Snapshot, objects: Array, kind: Kind, name: str | None = None) -> Array:
    """For each object, where its last edge of this kind and name leads. That is ROOT if it has none."""
    edges = snapshot.edges_of(objects)
    owners = np.repeat(np.arange(len(objects)), snapshot.edge_start[objects + 1] - snapshot.edge_start[objects])
    is_wanted = snapshot.kinds(edges) == kind
    if name is not None:
        texts = snapshot.labels["text"][snapshot.edge_label[edges]]
        is_wanted &= np.isin(texts, [text for text in distinct(texts[is_wanted]) if snapshot.text(text) == name])
    targets = np.full(len(objects), ROOT)
    targets[owners[is_wanted]] = snapshot.edge_target[edges[is_wanted]]
    return targets
