"""The output of ps, snapshot and why."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from leakhunt import units
from leakhunt.explain.referrers import Explanation
from leakhunt.heap.listed import ListedProcess
from leakhunt.heap.snapshot import Array, Process, Snapshot
from leakhunt.report.family import how_read
from leakhunt.report.terminal import print_json, say, say_labelled, show, table


def print_processes(processes: list[ListedProcess], as_json: bool) -> None:
    rows = [
        (
            str(each.pid),
            str(each.parent),
            each.user,
            each.python or "?",
            units.size(each.rss),
            each.program,
            f"no: {each.reason}" if each.reason else "yes",
        )
        for each in processes
    ]
    if as_json:
        print_json({"processes": list(map(asdict, processes))})
    elif rows:
        show(table(("PID", "PARENT", "USER", "PYTHON", "RSS", "PROGRAM", "ATTACH"), rows, numeric=(0, 1, 4)))
    else:
        say("No Python process is running.")


class Totals(NamedTuple):
    """What is said of a snapshot as a whole."""

    process: Process
    objects: int
    bytes: int

    @classmethod
    def of(cls, snapshot: Snapshot, left_out: Array | None = None) -> "Totals":
        if left_out is None:
            return cls(snapshot.process, snapshot.object_count, snapshot.object_bytes)
        sizes = snapshot.size[snapshot.is_object & ~left_out]
        return cls(snapshot.process, len(sizes), int(sizes.sum()))

    def document(self) -> dict[str, Any]:
        process = self.process
        return {
            "pid": process.pid,
            "python": None if process.runtime else process.python,
            "runtime": process.interpreter,
            "objects": self.objects,
            "bytes": self.bytes,
            "rss": process.rss,
            "pause_ms": process.pause_ms,
            "method": process.method,
            "doubt": process.doubt,
            "unreadable_objects": process.unreadable_objects,
        }

    def __str__(self) -> str:
        process = self.process
        if process.runtime:
            live = units.counted(self.objects, "live object")
            return f"{process.name}, {process.runtime}: {live}, {units.size(self.bytes)}"
        unreadable = f", {process.unreadable_objects:,} of them unreadable" if process.unreadable_objects else ""
        return (
            f"{process.name} {process.pid}, {process.interpreter}: {self.objects:,} objects{unreadable},"
            f" {units.size(self.bytes)} of RSS {units.size(process.rss)}, {how_read(process)}"
        )


def print_saved(snapshot: Snapshot, path: Path, as_json: bool) -> None:
    if as_json:
        print_json({"file": str(path), **Totals.of(snapshot).document()})
    else:
        say(str(Totals.of(snapshot)))
        say(f"Saved to {path} ({units.size(path.stat().st_size)}).")


def _without(record: Any, *fields: str) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if name not in fields}


def print_why(explanation: Explanation, as_json: bool) -> None:
    if as_json:
        paths = [_without(group, "example", "members") for group in explanation.groups]
        return print_json(
            {
                "types": explanation.types,
                "objects": explanation.objects,
                "paths": paths,
                "paths_left_out": explanation.groups_left_out,
            }
        )
    say(
        f"{explanation.objects:,} x {', '.join(explanation.types)}"
        if explanation.objects
        else "No such object is alive.",
        "bold",
    )
    for group in explanation.groups:
        say()
        say(f"  {group.path}", "bold")
        value = f": {group.value}" if group.value else ""
        say(
            f"  {units.counted(group.objects, 'object')} retaining {units.size(group.bytes)},"
            f" one at {group.address:#x}{value}"
        )
        for other in group.also_held_by:
            say_labelled("also in", other)
    if explanation.groups_left_out:
        say()
        say(f"{units.counted(explanation.groups_left_out, 'more path')}; --limit shows them.")
    return None
