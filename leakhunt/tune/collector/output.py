"""Shows what each setting of the collector would do, the one to use, and what it really did."""

from typing import Any

from leakhunt.capture.recorders.collector_trace import Ending, Recording, TimedRun
from leakhunt.report.terminal import say, show, size, table
from leakhunt.tune.collector.advice import Pauses, Prediction, Recommendation, Setting

BASIS = {
    "collections": "modelled",
    "longest_pause_ms": "estimated",
    "total_pause_ms": "estimated",
    "peak_garbage": "estimated",
    "coming_pause_ms": "estimated",
}


def show_advice(recording: Recording, advice: Recommendation) -> None:
    version, trace = ".".join(map(str, recording.version)), recording.trace
    say(f"Recorded {trace.allocations:,} allocations of collectable objects on CPython {version}.")
    say()
    longest = _longest_heading(advice)
    rows = [
        (_name(each.setting), *_cells(each.pauses), size(each.peak_garbage), _remark(each, advice))
        for each in advice.predictions
    ]
    show(table(("setting", "collections 0/1/2", longest, "all pauses", "peak garbage", ""), rows, (1, 2, 3, 4)))
    say("Collections are modelled. Pauses and garbage are estimated.", "dim")
    say("Unsafe: garbage can grow without bound. To come: the full collection that garbage still waits for.", "dim")
    say()
    say(_conclusion(advice), "bold")
    for line in lines_to_paste(advice):
        say(f"    {line}")
    for note in _notes(recording, advice):
        say(note, "yellow")


def show_timed_run(recording: Recording, advice: Recommendation, timed: TimedRun) -> None:
    best = advice.recommended
    rows = [("predicted", *_cells(best.pauses)), ("measured", *_cells(best.measured_in(timed)))]
    say()
    show(table((_name(best.setting), "collections 0/1/2", _longest_heading(advice), "all pauses"), rows, (1, 2, 3)))
    for note in _trial_notes(recording, advice, timed):
        say(note, "yellow")


def as_json(recording: Recording, advice: Recommendation, timed: TimedRun) -> dict[str, Any]:
    return {
        "python": ".".join(map(str, recording.version)),
        "allocations": recording.trace.allocations,
        "events": len(recording.trace.events),
        "start_up_objects": advice.start_up_objects,
        "max_pause_ms": advice.max_pause and advice.max_pause * 1000,
        "settings": list(map(_prediction_json, advice.predictions)),
        "basis": BASIS,
        "recommended": {
            **_prediction_json(advice.recommended),
            "meets_goal": advice.meets_goal,
            "lines": lines_to_paste(advice),
        },
        "measured": {
            **_pauses_json(advice.recommended.measured_in(timed)),
            "comparable": _comparable(recording, timed),
        },
        "notes": [*_notes(recording, advice), *_trial_notes(recording, advice, timed)],
    }


def lines_to_paste(advice: Recommendation) -> list[str]:
    own, best = advice.predictions[0].setting, advice.recommended.setting
    lines = []
    if best.thresholds != own.thresholds:
        lines.append(f"gc.set_threshold{best.thresholds}  # first thing in the program")
    if best.freeze:
        lines.append(f"gc.freeze()  # after start-up, when len(gc.get_objects()) is about {advice.start_up_objects:,}")
    return ["import gc", *lines] if lines else []


def _conclusion(advice: Recommendation) -> str:
    goal = "the least memory" if advice.max_pause is None else f"pauses within {_milliseconds(advice.max_pause)}"
    if not advice.meets_goal:
        closest = (
            "Of the safe ones, this comes closest:" if lines_to_paste(advice) else "The program's own comes closest."
        )
        return f"No setting gives {goal} and keeps garbage bounded. {closest}"
    return f"For {goal}:" if lines_to_paste(advice) else f"For {goal}, change nothing."


def _notes(recording: Recording, advice: Recommendation) -> list[str]:
    trace, best = recording.trace, advice.recommended
    notes = {
        f"The recording covers only the first {len(trace.events):,} events. --limit raises that.": (trace.is_cut_short),
        f"The recorded run {_describe(recording.ending)}.": not recording.ending.is_whole,
        "The program turns the collector off. Every row keeps that, and may miss garbage made meanwhile.": (
            trace.was_disabled
        ),
        "The heap never levelled off, so there is no end of start-up to freeze at.": advice.start_up_objects is None,
        "The program's own thresholds let garbage grow without bound. Remove its call to gc.set_threshold.": (
            not advice.predictions[0].setting.bounds_garbage
        ),
        "No full collection came due after start-up. A longer run may have one, and a longer pause with it.": (
            advice.max_pause is not None and not best.pauses.has_full
        ),
    }
    return [note for note, applies in notes.items() if applies]


def _trial_notes(recording: Recording, advice: Recommendation, timed: TimedRun) -> list[str]:
    longest = advice.recommended.measured_in(timed).longest
    notes = {
        f"The second run {_describe(timed.ending)}.": not timed.ending.is_whole,
        "The two runs cover different stretches, so their totals cannot be compared.": not _comparable(
            recording, timed
        ),
        "The longest measured pause is over the budget.": advice.max_pause is not None and longest > advice.max_pause,
    }
    return [note for note, applies in notes.items() if applies]


def _comparable(recording: Recording, timed: TimedRun) -> bool:
    return recording.ending.is_whole and timed.ending.is_whole and not recording.trace.is_cut_short


def _describe(ending: Ending) -> str:
    return f"was stopped after {ending.seconds:.1f} s" if ending.was_stopped else f"ended with status {ending.status}"


def _name(setting: Setting) -> str:
    name = "off" if setting.is_off else ", ".join(map(str, setting.thresholds))
    return f"{name} + freeze" if setting.freeze else name


def _remark(prediction: Prediction, advice: Recommendation) -> str:
    remarks = {"now": advice.predictions[0], "recommended": advice.recommended}
    words = [remark for remark, subject in remarks.items() if subject is prediction]
    if not prediction.setting.bounds_garbage:
        words.append("unsafe")
    elif prediction.worst_pause > prediction.pauses.longest:
        words.append(f"{_milliseconds(prediction.worst_pause)} to come")
    return ", ".join(words)


def _longest_heading(advice: Recommendation) -> str:
    return "longest pause" if advice.start_up_objects is None else "longest after start-up"


def _cells(pauses: Pauses) -> tuple[str, str, str]:
    return "/".join(map(str, pauses.collections)), _milliseconds(pauses.longest), _milliseconds(pauses.total)


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{2 if seconds < 0.001 else 1 if seconds < 0.1 else 0}f} ms"


def _pauses_json(pauses: Pauses) -> dict[str, Any]:
    return {
        "collections": pauses.collections,
        "longest_pause_ms": round(pauses.longest * 1000, 3),
        "total_pause_ms": round(pauses.total * 1000, 3),
    }


def _prediction_json(prediction: Prediction) -> dict[str, Any]:
    return {
        **vars(prediction.setting),
        **_pauses_json(prediction.pauses),
        "peak_garbage": prediction.peak_garbage,
        "bounds_garbage": prediction.setting.bounds_garbage,
        "coming_pause_ms": prediction.coming_pause and round(prediction.coming_pause * 1000, 3),
    }
