"""From the rows of a snapshot of this process to the objects themselves, where they are still alive."""

import gc
import inspect
from collections.abc import Iterable

import numpy as np

from leakhunt.diagnose.blame.suspects import containers_of, replaced_object, way_to
from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.search import find_filling
from leakhunt.gate.measure.containers import CONTEXT, Container, with_its_table
from leakhunt.gate.measure.growers import Grower
from leakhunt.gate.measure.lines import Gauge
from leakhunt.heap.stacks import Act

# Each container's length is read around every window of every later check, and after every line under the tracer.
OF_ONE_SHAPE = 20
# The collector lists only the objects that it tracks. An untracked dict is at most this far below one of those.
UNTRACKED_DEPTH = 3


class LiveObjects:
    def __init__(self, history: History, findings: list[Finding]) -> None:
        self._history, self._heap = history, history.heap
        self._harmless = self._harmless_rows()
        holders = (row for each in findings for row in self._holders(each))
        variables = filter(None, (self._variable(each) for each in findings))
        self._objects = self._find([*self._harmless, *holders, *(owner for owner, _ in variables)])

    def harmless_growers(self) -> list[Grower]:
        objects = (self._objects.get(row) for row in self._harmless)
        return [Grower(with_its_table(obj)) for obj in objects if Container.can_be(obj)]

    def grower(self, finding: Finding) -> Grower | None:
        shapes, rows = self._heap.shapes.of, self._holders(finding)
        rows = [row for row in rows if Container.can_be(self._objects.get(row))]
        own = [row for row in rows if shapes[row] == shapes[rows[0]]]
        holders, side_tables = (
            [Container(self._objects[row]) for row in part[:OF_ONE_SHAPE]]
            for part in (own, [row for row in rows if row not in own])
        )
        return Grower(holders, side_tables) if holders else None

    def variable_gauge(self, finding: Finding) -> Gauge | None:
        """For a chain or a string, which grows as a variable is given ever new objects."""
        if not (variable := self._variable(finding)) or (owner := self._objects.get(variable[0])) is None:
            return None
        name = variable[1]
        if type(owner) is dict:
            return Gauge(lambda: id(owner.get(name)), Act.REPLACED)
        return Gauge(lambda: id(inspect.getattr_static(owner, name, None)), Act.REPLACED)

    def _holders(self, finding: Finding) -> list[int]:
        """The containers that it is added to. Snapshots see the nodes of a context's tree grow, and not the context."""
        heap = self._heap
        if containers := containers_of(heap, finding).tolist():
            return list(containers)
        way = np.array(way_to(heap, finding), int)
        return list(way[heap.snapshot.of_types(CONTEXT)[way]][-1:].tolist())

    def _variable(self, finding: Finding) -> tuple[int, str] | None:
        """Its owner and its name."""
        heap = self._heap
        obj = replaced_object(self._history, finding) if finding.kind == "retained" else None
        name = obj and heap.snapshot.label(heap.paths.parent_edge[obj]).name
        return (int(heap.paths.parent[obj]), name) if obj and name else None

    def _harmless_rows(self) -> list[int]:
        growths = [each for growth in find_filling(self._history) for each in (growth, *growth.shared_with)]
        filling = (self._heap.shapes.entries(growth.holder) for growth in growths if growth.holder_swells)
        return [row for rows in filling for row in rows[:OF_ONE_SHAPE].tolist()]

    def _find(self, rows: list[int]) -> dict[int, object]:
        """An address is never followed, since its object may be gone. The collector has to come across it."""
        paths, wanted = self._heap.paths, [np.array(rows, int)]
        for _ in range(UNTRACKED_DEPTH):
            wanted.append(paths.parent[wanted[-1]])
        all_rows = np.concatenate(wanted)
        by_address = dict(zip(self._heap.snapshot.address[all_rows].tolist(), all_rows.tolist(), strict=True))

        def among(objects: Iterable[object]) -> dict[int, object]:
            return {by_address[id(obj)]: obj for obj in objects if id(obj) in by_address}

        found = among(gc.get_objects()) if rows else {}
        for _ in range(UNTRACKED_DEPTH):
            found |= among(gc.get_referents(*found.values()))
        return found
