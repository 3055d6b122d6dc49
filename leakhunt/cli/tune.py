"""leakhunt tune"""

from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from leakhunt.cli.options import DURATION, command_to_run, json_option
from leakhunt.errors import LeakhuntError

if TYPE_CHECKING:
    from leakhunt.capture.recorders.collector_run import Launch


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--max-pause", type=DURATION, help="The longest pause to allow, like 5ms. Without it: least memory.")
@click.option("--for", "seconds", type=DURATION, help="Stop each run after this long.")
@click.option(
    "--limit",
    type=click.IntRange(1000, 100_000_000),
    default=2_000_000,
    show_default=True,
    metavar="EVENTS",
    help="The most births and deaths of objects to record, at 16 bytes each.",
)
@click.option("--allocators", is_flag=True, help="Compare settings of malloc, and jemalloc, instead.")
@click.option(
    "--repeats",
    type=click.IntRange(min=1),
    default=3,
    show_default=True,
    metavar="RUNS",
    help="With --allocators: the runs of each setting.",
)
@json_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def tune(
    max_pause: float | None,
    seconds: float | None,
    limit: int,
    allocators: bool,
    repeats: int,
    as_json: bool,
    command: tuple[str, ...],
) -> None:
    """Find the collector setting, or the allocator, that suits a program.

    Runs COMMAND twice: once to record it, and once with the setting that the model recommends.
    With --allocators, runs it --repeats times under each setting of malloc.
    """
    for name in ("max_pause", "limit") if allocators else ("repeats",):
        if click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT:
            mode = "with" if allocators else "without"
            raise click.UsageError(f"--{name.replace('_', '-')} does not apply {mode} --allocators.")

    from leakhunt.capture.recorders.collector_run import Launch

    launch = Launch(command_to_run(command), seconds, output_to_stderr=as_json)
    if allocators:
        _tune_allocator(launch, repeats, as_json)
    else:
        _tune_collector(launch, max_pause, limit, as_json)


def _tune_allocator(launch: "Launch", repeats: int, as_json: bool) -> None:
    from leakhunt.report.terminal import print_json, say
    from leakhunt.tune.malloc import output as report
    from leakhunt.tune.malloc.advice import recommend, tabulate
    from leakhunt.tune.malloc.runs import MallocSetting, plan, run_settings

    def announce(trial: MallocSetting) -> None:
        say(f"Round {len(trial.runs) + 1} of {repeats}: {trial.name}", "dim", stderr=True)

    trials = plan()
    count = sum(not trial.left_out for trial in trials)
    say(
        f"The program will run {count * repeats} times, {repeats} under each of {count} settings, with no input."
        " Ctrl-C reports the runs so far.",
        stderr=True,
    )
    is_complete = run_settings(launch, trials, repeats, announce)
    rows = tabulate(trials)
    best, notes = recommend(rows), report.notes_on_plan(trials) + report.notes_on_runs(rows, is_complete)
    if as_json:
        print_json(report.as_json(rows, best, notes, is_complete))
    else:
        report.show_comparison(rows, best, notes)


def _tune_collector(launch: "Launch", max_pause: float | None, limit: int, as_json: bool) -> None:
    from dataclasses import replace

    from leakhunt.capture.recorders.collector_run import record, try_setting
    from leakhunt.report.terminal import print_json, say
    from leakhunt.tune.collector import output as report
    from leakhunt.tune.collector.advice import advise

    say("Recording the program. Ctrl-C ends the recording.", "dim", stderr=True)
    recording = record(launch, limit)
    if recording.ending.status and not recording.ending.was_stopped:
        raise LeakhuntError(
            f"The program failed with status {recording.ending.status}.", "tune needs a run that succeeds."
        )
    say(f"Replaying {len(recording.trace.events):,} events.", "dim", stderr=True)
    advice = advise(recording, max_pause)
    if not as_json:
        report.show_advice(recording, advice)

    say("Running the program with the recommended setting.", "dim", stderr=True)
    if recording.ending.was_stopped:
        launch = replace(launch, seconds=recording.ending.seconds)
    trial = try_setting(launch, advice.recommended.setting.thresholds, advice.recommended.freeze_after)
    if as_json:
        print_json(report.as_json(recording, advice, trial))
    else:
        report.show_timed_run(recording, advice, trial)
