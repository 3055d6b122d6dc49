"""`leakhunt tune --allocators`: runs the program under each setting of malloc, and reports the best."""

from leakhunt.capture.recorders.collector_run import Launch
from leakhunt.report.terminal import print_json, say
from leakhunt.tune.malloc import output
from leakhunt.tune.malloc.advice import recommend, tabulate
from leakhunt.tune.malloc.runs import MallocSetting, plan, run_settings


def tune_allocator(launch: Launch, repeats: int, as_json: bool) -> None:
    def announce(setting: MallocSetting) -> None:
        say(f"Round {len(setting.runs) + 1} of {repeats}: {setting.name}", "dim", stderr=True)

    settings = plan()
    count = sum(not setting.left_out for setting in settings)
    say(
        f"The program will run {count * repeats} times, {repeats} under each of {count} settings, with no input."
        " Ctrl-C reports the runs so far.",
        stderr=True,
    )
    is_complete = run_settings(launch, settings, repeats, announce)
    rows = tabulate(settings)
    best, notes = recommend(rows), output.notes_on_plan(settings) + output.notes_on_runs(rows, is_complete)
    if as_json:
        print_json(output.as_json(rows, best, notes, is_complete))
    else:
        output.show_comparison(rows, best, notes)
