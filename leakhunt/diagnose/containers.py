"""What is known about particular containers. Plugins add those of libraries; docs/plugins.md says how."""

from dataclasses import dataclass

import numpy as np

from leakhunt.heap.arrays import distinct
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array, Snapshot
from leakhunt.plugins import provided


@dataclass(frozen=True)
class Container:
    """A type that only holds other objects, as a list does. A cycle is described by the objects around it."""

    type_name: str
    is_fixed_in_size: bool = False  # to grow, it is replaced by a larger one


@dataclass(frozen=True)
class GlobalLimit:
    """A module's container, which that module's code keeps to so many entries."""

    module: str
    name: str
    entries: int

    def containers(self, snapshot: Snapshot) -> Array:
        return global_objects(snapshot, self.module, self.name)


@dataclass(frozen=True)
class ListLimit:
    """The lists that the objects of a C type refer to, each of which they keep to so many entries."""

    type_name: str
    entries: int

    def containers(self, snapshot: Snapshot) -> Array:
        parts = snapshot.edge_target[snapshot.edges_of(np.flatnonzero(snapshot.of_types(self.type_name)))]
        return distinct(parts[snapshot.are_of_types(parts, "list")])


@dataclass(frozen=True)
class AttributeLimit:
    """A class whose instances keep their containers to the int in one of their attributes. Subclasses count too."""

    type_name: str
    containers: tuple[str, ...]  # their attributes; an instance that is itself a container is covered as well
    limit: str
    weight: str | None = None  # the attribute with the sum that is limited, where that is not the number of entries


Limit = GlobalLimit | ListLimit

# Caches of the standard library that evict by hand, so that no snapshot shows their limit.
LIMITS: list[Limit] = [
    GlobalLimit("re", "_cache", 512),
    GlobalLimit("re", "_cache2", 256),
    GlobalLimit("urllib.parse", "_parse_cache", 20),
    GlobalLimit("_strptime", "_regex_cache", 6),
]
ATTRIBUTE_LIMITS = [
    AttributeLimit("queue.Queue", ("queue",), "maxsize"),
    AttributeLimit("asyncio.queues.Queue", ("_queue",), "_maxsize"),
    AttributeLimit("logging.handlers.BufferingHandler", ("buffer",), "capacity"),
]


def known_limits() -> list[Limit]:
    return [*LIMITS, *(each for each in provided("leakhunt.limits") if not isinstance(each, AttributeLimit))]


def attribute_limits() -> list[AttributeLimit]:
    return [*ATTRIBUTE_LIMITS, *(each for each in provided("leakhunt.limits") if isinstance(each, AttributeLimit))]


def library_containers() -> list[Container]:
    return provided("leakhunt.containers")


def global_objects(snapshot: Snapshot, module: str, name: str) -> Array:
    """The one object that a module has under this name, or none."""
    names = snapshot.referent(snapshot.referent(ROOT, Kind.MODULE, module) or ROOT, Kind.NAMESPACE)
    return np.fromiter(snapshot.referents(names, Kind.VALUE, name) if names else (), int)
