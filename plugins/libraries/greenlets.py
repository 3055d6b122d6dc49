"""Greenlets, which gevent and eventlet are built on. The walk itself finds their frames; see docs/greenlets.md."""

from leakhunt.diagnose.blame.loaded_code import LoadedCode, Site
from leakhunt.diagnose.finding import Advice
from leakhunt.diagnose.situation import Situation
from leakhunt.heap import roots
from leakhunt.heap.graph.spelling import short_name
from leakhunt.heap.labels import Kind

SPAWNERS = ("spawn", "spawn_later", "spawn_raw", "spawn_n", "spawn_after", "Greenlet", "greenlet")


def endless_greenlets(situation: Situation) -> Advice | None:
    if not (greenlet := _piling_up(situation)):
        return None
    task = situation.heap.paths.task_of(greenlet)
    which = f"Greenlets that run {task.name}()" if task and task.name not in ("run", "_run") else "Greenlets"
    return Advice(
        f"{which} are started and never end. Each one that waits keeps its stack and its locals.",
        "End each when its work is done: kill() it, send it what it waits for, or give its wait a timeout.",
    )


def _piling_up(situation: Situation) -> int | None:
    """One of the suspended greenlets that the finding is about, whether or not a container has them too."""
    if root := situation.holds(roots.SUSPENDED_GREENLET):
        return root.obj
    snapshot, shapes = situation.heap.snapshot, situation.heap.shapes
    for hop in situation.below:
        if "greenlet.greenlet" in snapshot.base_names(hop.obj):
            greenlets = shapes.entries(shapes.of[hop.obj])
            edges = snapshot.edges_of(greenlets)
            suspended = snapshot.edge_target[edges[snapshot.kinds(edges) == Kind.FRAME]]
            # Among greenlets that have ended and are kept, the newest may still be waiting.
            return int(suspended[0]) if 2 * len(suspended) > len(greenlets) else None
    return None


def greenlet_starts(loaded: LoadedCode, situation: Situation) -> list[Site] | None:
    """The calls that make a greenlet of this one's class, or spawn the function that it runs."""
    if not (greenlet := situation.holds(roots.SUSPENDED_GREENLET)):
        return None
    snapshot, task = loaded.snapshot, loaded.heap.paths.task_of(greenlet.obj)
    if not task:
        return []
    instance = snapshot.referent(greenlet.obj, Kind.ROOT) if task.name in ("run", "_run") else None
    if instance and snapshot.types["is_python_class"][snapshot.type[instance]]:
        return loaded.callers_of(short_name(snapshot.type_name(instance)))
    calls = [site for spawner in SPAWNERS for site in loaded.callers_of(spawner)]
    return [site for site in calls if task.name in {value.last_name for value in site.statement.values}]


CAUSES = [endless_greenlets]
BLAME = [greenlet_starts]
