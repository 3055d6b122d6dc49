"""`leakhunt tune`: records the program, replays it under each setting of the collector, and times the best."""

from dataclasses import replace

from leakhunt.capture.recorders.collector_run import Launch, record, try_setting
from leakhunt.errors import LeakhuntError
from leakhunt.report.terminal import print_json, say
from leakhunt.tune.collector import output
from leakhunt.tune.collector.advice import advise


def tune_collector(launch: Launch, max_pause: float | None, limit: int, as_json: bool) -> None:
    say("Recording the program. Ctrl-C ends the recording.", "dim", stderr=True)
    recording = record(launch, limit)
    if recording.ending.status and not recording.ending.was_stopped:
        raise LeakhuntError(
            f"The program failed with status {recording.ending.status}.", "tune needs a run that succeeds."
        )
    say(f"Replaying {len(recording.trace.events):,} events.", "dim", stderr=True)
    advice = advise(recording, max_pause)
    if not as_json:
        output.show_advice(recording, advice)

    say("Running the program with the recommended setting.", "dim", stderr=True)
    if recording.ending.was_stopped:
        launch = replace(launch, seconds=recording.ending.seconds)
    timed_run = try_setting(launch, advice.recommended.setting.thresholds, advice.recommended.freeze_after)
    if as_json:
        print_json(output.as_json(recording, advice, timed_run))
    else:
        output.show_timed_run(recording, advice, timed_run)
