"""leakhunt tune"""

import click

from leakhunt.cli.options import DURATION, command_to_run, json_option
from leakhunt.errors import LeakhuntError


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--max-pause", type=DURATION, help="The longest pause to allow, like 5ms. Without it: least memory.")
@click.option("--for", "seconds", type=DURATION, help="Stop each run after this long. Ctrl-C also stops one.")
@click.option(
    "--limit",
    type=click.IntRange(1000, 100_000_000),
    default=2_000_000,
    show_default=True,
    metavar="EVENTS",
    help="The most births and deaths of objects to record, at 16 bytes each.",
)
@json_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def tune(max_pause: float | None, seconds: float | None, limit: int, as_json: bool, command: tuple[str, ...]) -> None:
    """Find the collector setting that suits a program.

    Runs COMMAND twice: once to record it, and once with the setting that the model recommends.
    """
    from dataclasses import replace

    from leakhunt.capture.recorders.collector_run import Launch, record, try_setting
    from leakhunt.diagnose.tuning import advise
    from leakhunt.report import tuning as report
    from leakhunt.report.terminal import print_json, say

    launch = Launch(command_to_run(command), seconds, output_to_stderr=as_json)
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
        report.show_trial(recording, advice, trial)
