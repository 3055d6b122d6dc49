"""Leaks that come from the way a popular library is used, and have a fix of their own."""

from leakhunt.diagnose.causes.concurrency import unsent_data
from leakhunt.diagnose.finding import Advice
from leakhunt.diagnose.situation import Situation
from leakhunt.heap.graph.spelling import short_name

METRICS = ("prometheus_client.", "opentelemetry.sdk.metrics.")
CANVASES = {"matplotlib.axes._base._AxesBase", "matplotlib.figure.Figure", "matplotlib.figure.SubFigure"}
UPDATES = {
    "matplotlib.image.AxesImage": "set_data()",
    "matplotlib.lines.Line2D": "set_data()",
    "matplotlib.text.Text": "set_text()",
    "matplotlib.collections.PathCollection": "set_offsets()",
}
# One dict has all three names.
OUTPUT_CACHES = ("Out", "_oh", "output_hist")
UPB = {f"google._upb._message.{name}" for name in ("Message", "Arena", "RepeatedContainer", "MapContainer")}


def metric_labels(situation: Situation) -> Advice | None:
    if not (situation.keeper or "").startswith(METRICS) or situation.holder_type != "dict":
        return None
    return Advice(
        "A metric is recorded with ever new labels, and keeps a series for each combination.",
        "Label it only with values from a small, fixed set: a route's pattern, say, and no id or path.",
    )


def open_figures(situation: Situation) -> Advice | None:
    if situation.keeper != "matplotlib._pylab_helpers.Gcf":
        return None
    return Advice(
        "pyplot keeps every figure that it makes until that is closed.",
        "Call plt.close(figure) after saving it, or make it with matplotlib.figure.Figure(), which pyplot never sees.",
    )


def stacked_artists(situation: Situation) -> Advice | None:
    snapshot, owner = situation.heap.snapshot, situation.owner
    if not owner or not snapshot.base_names(owner.obj) & CANVASES or not situation.below:
        return None
    artist = situation.below[0]
    if "matplotlib.artist.Artist" not in snapshot.base_names(artist.obj) or not situation.holder_swells:
        return None
    canvas, name = short_name(owner.type), short_name(artist.type)
    update = next((call for cls, call in UPDATES.items() if cls in snapshot.base_names(artist.obj)), None)
    return Advice(
        f"Each drawing call adds another {name} to the same {canvas}, over the old ones, which stay.",
        (f"Draw once and update that {name} with {update}, or " if update else f"Call remove() on the last {name}, or ")
        + f"clear() the {canvas} before drawing again.",
    )


def cell_outputs(situation: Situation) -> Advice | None:
    modules = situation.heap.paths.modules.names.values()
    if situation.holder_name not in OUTPUT_CACHES or "IPython.core.displayhook" not in modules:
        return None
    return Advice(
        "IPython keeps the result of each cell in Out, and again as _1, _2 and so on.",
        "End such a cell with a semicolon, or lower InteractiveShell.cache_size. `%reset -f out` frees what is there.",
    )


def reused_message(situation: Situation) -> Advice | None:
    snapshot = situation.heap.snapshot
    if not (owner := situation.native_owner) or not any(snapshot.base_names(hop.obj) & UPB for hop in situation.hops):
        return None
    return Advice(
        f"The protobuf message {owner.name or owner.type} lives on and is changed again and again. Its arena frees"
        " nothing until the whole message dies, not even on Clear() or ParseFromString().",
        "Make a new message each time. To keep one, replace it now and then with a new one and CopyFrom().",
    )


def unsent_data_in_uvloop(situation: Situation) -> Advice | None:
    return unsent_data(situation, event_loop="uvloop")


CAUSES = [metric_labels, open_figures, stacked_artists, cell_outputs, unsent_data_in_uvloop]
NATIVE_CAUSES = [reused_message]
