"""Leaks that come from the way a popular library is used, and have a fix of their own."""

from leakhunt.diagnose.causes.concurrency import unsent_data
from leakhunt.diagnose.finding import Advice
from leakhunt.diagnose.situation import Situation

METRICS = ("prometheus_client.", "opentelemetry.sdk.metrics.")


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


def unsent_data_in_uvloop(situation: Situation) -> Advice | None:
    return unsent_data(situation, event_loop="uvloop")


CAUSES = [metric_labels, open_figures, unsent_data_in_uvloop]
