"""The output of gc."""

from dataclasses import asdict

from leakhunt import units
from leakhunt.diagnose.kinds.cycle import Cycle
from leakhunt.explain.collector import CollectorState
from leakhunt.model.collector.schedule import Forecast
from leakhunt.report import health, meanings
from leakhunt.report.terminal import print_json, say, say_labelled, show, table


def print_collector(state: CollectorState, as_json: bool) -> None:
    collector = state.collector
    if as_json:
        return print_json(_document(state))
    say(
        f"The collector is {'on' if collector.enabled else 'off'}"
        + (", and was running." if collector.collecting else "."),
        "bold",
    )
    for label, names in (("debug", state.debug_flags), ("callbacks", state.callbacks)):
        say_labelled(label, ", ".join(names) or "none")
    say()
    rows = [[each.name, f"{each.objects:,}", units.size(each.bytes)] for each in state.populations]
    next_runs = list(map(_next_collection, state.forecasts)) or ["not modelled"] * len(collector.counts)
    for number, (next_run, row) in enumerate(zip(next_runs, rows, strict=False)):
        figures = (collector.counts[number], collector.thresholds[number], *collector.statistics[number])
        row += [*(f"{figure:,}" for figure in figures), next_run]
    headings = ("", "OBJECTS", "SIZE", "COUNT", "THRESHOLD", "RUNS", "FREED", "UNCOLLECTABLE", "NEXT RUN (MODELLED)")
    show(table(headings, rows, numeric=range(1, 8)))
    if not state.forecasts:
        say(meanings.ONE_GENERATION)
    say()
    say(f"gc.garbage has {units.counted(state.garbage, 'object')}.", "bold")
    if state.garbage_advice:
        say_labelled("cause", state.garbage_advice.cause)
        say_labelled("fix", state.garbage_advice.fix)
    say(full_collection(state), "bold")
    say(str(health.of_collector(state)))
    for cycle in state.cycles:
        _print_cycle(cycle)
    return None


def full_collection(state: CollectorState) -> str:
    found = units.counted(state.unreachable, "object")
    return f"A full collection would find {found}, which pin {units.size(state.unreachable_bytes)}."


def _next_collection(forecast: Forecast) -> str:
    when = "never" if forecast.allocations is None else f"after {forecast.allocations:,} net allocations"
    return f"{when}: {forecast.obstacle}" if forecast.obstacle else when


def _print_cycle(cycle: Cycle) -> None:
    say()
    say(f"  {cycle.path}", "bold")
    hidden = "" if cycle.is_collectable else ", which the collector cannot free"
    say(f"  {units.size(cycle.bytes)} in {units.counted(cycle.count, 'cycle')}{hidden}")
    if cycle.source:
        say_labelled("made at", f"{cycle.source}   (inferred)")
    say_labelled("cause", cycle.advice.cause)
    say_labelled("fix", cycle.advice.fix)


def _document(state: CollectorState) -> dict[str, object]:
    return {
        **asdict(state.collector),
        "statistics": [
            dict(zip(("collections", "collected", "uncollectable"), row, strict=True))
            for row in state.collector.statistics
        ],
        "debug_flags": state.debug_flags,
        "callbacks": state.callbacks,
        "populations": list(map(asdict, state.populations)),
        "next_collections": list(map(asdict, state.forecasts)),
        "garbage": state.garbage,
        "garbage_cause": state.garbage_advice.cause if state.garbage_advice else None,
        "unreachable": state.unreachable,
        "unreachable_bytes": state.unreachable_bytes,
        "cycles": [
            {
                "path": cycle.path,
                "weaken": cycle.weaken,
                "count": cycle.count,
                "objects": cycle.objects,
                "bytes": cycle.bytes,
                "collectable": cycle.is_collectable,
                "source": str(cycle.source) if cycle.source else None,
                **cycle.advice._asdict(),
            }
            for cycle in state.cycles
        ],
    }
