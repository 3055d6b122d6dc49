"""Reads Ruby's ObjectSpace.dump_all as a snapshot of what its roots reach."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from leakhunt.diagnose.finding import Advice
from leakhunt.diagnose.situation import Situation
from leakhunt.heap import roots
from leakhunt.heap.dump import EDGE, Dump, Graph
from leakhunt.heap.graph import kernels
from leakhunt.heap.labels import Flag, Kind, Label
from leakhunt.heap.readers import Reader
from leakhunt.heap.snapshot import ROOT, Array

from .dump import Records, read_process, recognises
from .pages import count_pages

HOLDS = Flag.SEEN | Flag.OWNS
MISSING_SHARE = 0.01
GLOBALS = "global variables"
ROOT_NAMES = {"global_tbl": GLOBALS, "machine_context": roots.NATIVE_STACKS}
CONTAINERS = ("Array", "Hash", "Set", "String", "Thread::Queue")


def read_snapshot(path: Path) -> Dump:
    records = Records(path)
    graph = _graph(records)
    marked = graph.reachable()
    is_live, is_free = marked[graph.root_count :], np.zeros(len(records.free_address), bool)
    pages = count_pages(
        np.asarray(records.address + records.free_address),
        np.asarray(records.slot_size + records.free_slot_size),
        is_live=np.concatenate([is_live, is_free]),
        is_garbage=np.concatenate([~is_live, is_free]),
    )
    return _start_at_modules(graph.only(marked), records.module_names).as_snapshot(read_process(path), pages)


def _graph(records: Records) -> Graph:
    """A dump has no names for references. Each is named after what it leads to, which tells a holder's parts apart."""
    root_count = 1 + len(records.roots)
    types, type_names = _types(records)
    columns = records.address, records.memsize, np.minimum(records.slack, records.memsize), types
    address, size, slack, types = (np.pad(each, (root_count, 0)) for each in columns)
    objects = np.arange(root_count, len(address))
    from_roots = np.array([target for targets in records.roots.values() for target in targets], np.uint64)
    counts = np.concatenate([[0], [len(targets) for targets in records.roots.values()], records.reference_count])
    rooted, referred, classes = kernels.find_rows(
        address, [from_roots, np.asarray(records.references), np.asarray(records.klass)]
    )
    targets = np.concatenate([rooted, referred])
    if (missing := np.count_nonzero(targets == ROOT)) > MISSING_SHARE * len(targets):
        raise ValueError(f"it is cut short: {missing:,} of its references lead to objects that are not in it")
    # Paths avoid the kind ROOT where they can. So they go by the program's own objects, and not by inline caches.
    labels = [Label(Kind.ROOT if name.startswith("(") else Kind.OPAQUE, HOLDS, name) for name in type_names]
    groups = np.arange(1, root_count)
    edges = np.concatenate(
        [
            _edges(ROOT, groups, len(labels) + groups),
            _edges(np.repeat(np.arange(len(address)), counts.astype(int)), targets, types[targets]),
            _edges(objects, classes, len(labels)),
        ]
    )
    labels.append(Label(Kind.ROOT, HOLDS, "its class"))
    for name in (ROOT_NAMES.get(root, root) for root in records.roots):
        labels.append(Label(Kind.MODULE if name == GLOBALS else Kind.ROOT, HOLDS, name))
    return Graph(root_count, address, size, slack, types, type_names, edges, labels)


def _types(records: Records) -> tuple[Array, list[str]]:
    """Each object's class, or for one of the interpreter's own, its structure in parentheses."""
    numbers = {"(roots)": 0}

    def number(name: str | None) -> int:
        return numbers.setdefault(name, len(numbers)) if name else 0

    classes, class_of = np.unique(records.klass, return_inverse=True)
    by_class = np.array([number(records.class_name(klass)) for klass in classes.tolist()])[class_of]
    by_structure = np.array([number(f"({name.lower()})") for name in records.structures])[records.structure]
    is_iclass = np.asarray(records.structure) == records.structures.get("ICLASS", -1)
    return np.where((by_class == 0) | is_iclass, by_structure, by_class), list(numbers)


def _start_at_modules(graph: Graph, names: dict[int, str]) -> Graph:
    """Makes each named class and module a root, so that paths start with a name that the program has."""
    rows = np.flatnonzero(np.isin(graph.address, np.array(list(names), np.uint64)))
    labels = [Label(Kind.MODULE, HOLDS, names[address]) for address in graph.address[rows].tolist()]
    edges = _edges(ROOT, rows, len(graph.labels) + np.arange(len(rows)))
    return replace(graph, edges=np.concatenate([graph.edges, edges]), labels=graph.labels + labels)


def _edges(holders: Array | int, targets: Array, labels: Array | int) -> Array:
    """Leaves out those to the root's row, which is where an address that is not in the dump leads."""
    edges = np.empty(len(targets), EDGE)
    edges["holder"], edges["target"], edges["label"] = holders, targets, labels
    return np.asarray(edges[targets != ROOT])


def anything_in_ruby(situation: Situation) -> Advice | None:
    """The other rules would give advice about Python."""
    if not (situation.heap.snapshot.process.runtime or "").startswith("Ruby"):
        return None
    start, *rest = situation.above or situation.hops
    owners = [hop.type for hop in rest if hop.type not in CONTAINERS and not hop.type.startswith("(")]
    owner = f"an instance of {owners[-1]}" if owners else start.name
    if rest and situation.holder_type in CONTAINERS:
        return Advice(
            f"The {situation.holder_type} held by {owner} is added to faster than it is emptied.",
            "Delete each entry when its work is done, keep only the latest, or use an ObjectSpace::WeakMap.",
        )
    return Advice(
        f"More and more objects are held by {owner}.",
        "Set the variable that holds them to nil when they are done with, or keep only the part that is needed.",
    )


READERS = [Reader("a Ruby heap dump", recognises, read_process, read_snapshot)]
CAUSES = [anything_in_ruby]
