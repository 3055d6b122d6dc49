"""Shows what each setting of malloc measured, and the one to use."""

import os
import shlex
from collections.abc import Callable, Sequence
from typing import Any

from leakhunt.report.terminal import say, show, size, table
from leakhunt.tune.malloc.advice import Change, Figure, SettingSummary
from leakhunt.tune.malloc.runs import DEFAULTS, OWN, SAMPLE_SECONDS, MallocSetting

HEADINGS = ("setting", "runs", "peak RSS", "spread", "final RSS", "spread", "time", "spread", "")


def notes_on_plan(settings: Sequence[MallocSetting]) -> list[str]:
    notes = [f"{setting.name} is left out. {setting.left_out}" for setting in settings if setting.left_out]
    if own := next(setting.changes for setting in settings if setting.name == DEFAULTS):
        notes.append(f"Your environment tunes malloc with {', '.join(own)}. Only the row '{OWN}' has those settings.")
    if os.environ.get("PYTHONMALLOC"):
        notes.append("Your environment sets PYTHONMALLOC, and every row keeps it.")
    return notes


def notes_on_runs(rows: Sequence[SettingSummary], is_complete: bool) -> list[str]:
    runs = [run for row in rows for run in row.setting.runs]
    processes = max(run.processes for run in runs)
    notes = {
        "Interrupted. These are the runs that had ended.": not is_complete,
        f"Up to {processes} Python processes ran. Sizes are those of the one with the highest peak.": processes > 1,
        "--for stopped the program, so a slower setting may have done less work.": (
            any(run.status is None for run in runs)
        ),
        f"The process did not exit by itself, so its sizes were read up to {SAMPLE_SECONDS} s before the run's end.": (
            any(run.status is not None and not run.largest.is_at_exit for run in runs)
        ),
    }
    return [note for note, applies in notes.items() if applies]


def show_comparison(rows: Sequence[SettingSummary], best: Change | None, notes: Sequence[str]) -> None:
    remarks = {rows[0].setting.name: "now"} | ({best.row.setting.name: "recommended"} if best else {})
    cells = [
        (
            row.setting.name,
            str(len(row.setting.runs)),
            *_cells(row.peak_rss, size),
            *_cells(row.final_rss, size),
            *_cells(row.seconds, _seconds),
            remarks.get(row.setting.name, ""),
        )
        for row in rows
    ]
    say()
    show(table(HEADINGS, cells, range(1, 8)))
    say("Medians. Spread is highest minus lowest. Final RSS is read before the interpreter's teardown.", "dim")
    say()
    say(_conclusion(rows, best), "bold")
    if best:
        say(f"    {_line_to_paste(best.row.setting)}")
    for note in notes:
        say(note, "yellow")


def as_json(
    rows: Sequence[SettingSummary], best: Change | None, notes: Sequence[str], is_complete: bool
) -> dict[str, Any]:
    return {
        "settings": list(map(_row_json, rows)),
        "recommended": best
        and {
            "name": best.row.setting.name,
            "line": _line_to_paste(best.row.setting),
            "change": {"peak_rss": round(best.peak_rss), "final_rss": round(best.final_rss), "seconds": best.seconds},
        },
        "conclusion": _conclusion(rows, best),
        "complete": is_complete,
        "notes": notes,
    }


def _row_json(row: SettingSummary) -> dict[str, Any]:
    figures = {"peak_rss": row.peak_rss, "final_rss": row.final_rss, "seconds": row.seconds}
    return {
        "name": row.setting.name,
        "line": _line_to_paste(row.setting),
        "malloc": row.setting.runs[0].largest.malloc,
        **{name: {"median": each.median, "spread": each.spread, "runs": each.values} for name, each in figures.items()},
    }


def _conclusion(rows: Sequence[SettingSummary], best: Change | None) -> str:
    if best:
        sizes = (("peak RSS", best.peak_rss), ("final RSS", best.final_rss))
        savings = " and ".join(f"{size(-change)} of {name}" for name, change in sizes if change < 0)
        costs = [f"{size(change)} of {name}" for name, change in sizes if change > 0]
        costs += [_seconds(best.seconds)] if best.seconds > 0 else []
        return f"To save {savings}, at a cost of {' and '.join(costs)}:" if costs else f"To save {savings}:"
    if sum(len(row.setting.runs) > 1 for row in rows) < 2:
        return "No recommendation: a spread takes two runs of each setting."
    return "Change nothing: no setting gives a clear saving, beyond the spread of the runs."


def _line_to_paste(setting: MallocSetting) -> str:
    words = {
        "unset": [name for name, value in setting.changes.items() if not value],
        "export": [f"{name}={shlex.quote(value)}" for name, value in setting.changes.items() if value],
    }
    return "; ".join(" ".join([verb, *rest]) for verb, rest in words.items() if rest)


def _cells(figure: Figure, spell: Callable[[float], str]) -> tuple[str, str]:
    return spell(figure.median), "-" if figure.spread is None else spell(figure.spread)


def _seconds(seconds: float) -> str:
    return f"{seconds:.3f} s"
