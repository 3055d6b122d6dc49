"""Runs in the model the programs that a real interpreter ran, and compares the two collectors."""

from collections.abc import Sequence
from itertools import pairwise

from leakhunt.capture.recorders.collector import CollectorRuns, ScheduleRun
from leakhunt.diagnose.comparison import Comparison
from leakhunt.model.collector.machine import Machine, Outcome
from leakhunt.model.collector.rules import Rules, rules_for
from leakhunt.model.collector.schedule import GENERATIONS

Pair = tuple[Outcome, Outcome]  # the model's and the real one
AFTERMATH = {
    "finalizers run": ("finalized",),
    "weak references": ("called back", "live weak references"),
    "gc.garbage": ("gc.garbage",),
}


def compare_collector(runs: CollectorRuns) -> list[Comparison]:
    rules = rules_for(runs.version)
    return [*_compare_graphs(runs, rules), *(_compare_schedule(run, rules) for run in runs.schedules)]


def _compare_graphs(runs: CollectorRuns, rules: Rules) -> list[Comparison]:
    by_generation: dict[int, list[Pair]] = {}
    for run in runs.graphs:
        generations = [step[1] for step in run.program.steps if step[0] == "collect"]
        predicted = Machine(rules, run.program, automatic=False).outcomes
        for generation, model, real in zip(generations, predicted, run.outcomes, strict=True):
            by_generation.setdefault(generation, []).append((model, real))
    every_pair = [pair for pairs in by_generation.values() for pair in pairs]
    return [
        *(
            _compare(f"unreachable in generation {generation}", pairs, ("unreachable", "uncollectable"))
            for generation, pairs in sorted(by_generation.items())
        ),
        *(_compare(name, every_pair, aspects) for name, aspects in AFTERMATH.items()),
    ]


def _compare(name: str, pairs: list[Pair], aspects: Sequence[str]) -> Comparison:
    model, real = (sum(len(pair[side][aspect]) for pair in pairs for aspect in aspects) for side in (0, 1))
    wrong = sum(any(ours[aspect] != theirs[aspect] for aspect in aspects) for ours, theirs in pairs)
    note = f"differ in {wrong} of {len(pairs)} collections" if wrong else f"by identity, in {len(pairs)} collections"
    return Comparison(name, model, real, not wrong, note)


def _compare_schedule(run: ScheduleRun, rules: Rules) -> Comparison:
    """Equal counts after every step mean that the same generations were collected at the same steps."""
    machine = Machine(rules, run.program, automatic=True)
    thresholds = machine.heap.schedule.thresholds
    predicted, measured = [machine.heap.automatic.count(generation) for generation in GENERATIONS], run.collections
    width = len(GENERATIONS)
    if rules.incremental:  # its other counts and its statistics depend on what each increment chose to do
        width = 1
        predicted = [_resets([counts[0] for counts in machine.counts], thresholds[0])]
        measured = [_resets(run.counts[::3], thresholds[0])]
    difference = ""
    for step, counts in enumerate(machine.counts):
        if counts[:width] != (real := run.counts[3 * step : 3 * step + width]):
            difference = f"after step {step} the counts are {counts[:width]} in the model, and really {real}"
            break
    return Comparison(
        f"automatic collections at {_slashed(thresholds)}",
        _slashed(predicted),
        _slashed(measured),
        not difference and predicted == measured,
        difference or f"counts compared after each of {len(machine.counts):,} steps",
    )


def _resets(counts: list[int], threshold: int) -> int:
    """A step allocates at most twice, so a collection shows as a fall to zero from within one of the threshold."""
    return sum(before >= threshold - 1 and not after for before, after in pairwise(counts))


def _slashed(numbers: Sequence[int]) -> str:
    return "/".join(map(str, numbers))
