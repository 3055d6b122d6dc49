"""The output of ps, snapshot, top and why."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from leakhunt import units
from leakhunt.explain.referrers import Explanation
from leakhunt.heap.graph.holders import Holder, TypeTotal
from leakhunt.heap.listed import ListedProcess
from leakhunt.heap.snapshot import Snapshot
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


def _totals(snapshot: Snapshot) -> dict[str, Any]:
    process = snapshot.process
    return {
        "pid": process.pid,
        "python": None if process.runtime else process.python,
        "runtime": process.interpreter,
        "objects": snapshot.object_count,
        "bytes": snapshot.object_bytes,
        "rss": process.rss,
        "pause_ms": process.pause_ms,
        "method": process.method,
        "doubt": process.doubt,
        "unreadable_objects": process.unreadable_objects,
    }


def _describe(snapshot: Snapshot) -> str:
    process = snapshot.process
    if process.runtime:
        live = units.counted(snapshot.object_count, "live object")
        return f"{process.name}, {process.runtime}: {live}, {units.size(snapshot.object_bytes)}"
    how = "from a core" if process.method == "core" else f"by {process.method}, paused {process.pause_ms:.0f} ms"
    unreadable = f", {process.unreadable_objects:,} of them unreadable" if process.unreadable_objects else ""
    return (
        f"{process.name} {process.pid}, {process.interpreter}: {snapshot.object_count:,} objects{unreadable},"
        f" {units.size(snapshot.object_bytes)} of RSS {units.size(process.rss)}, {how}"
    )


def print_saved(snapshot: Snapshot, path: Path, as_json: bool) -> None:
    if as_json:
        print_json({"file": str(path), **_totals(snapshot)})
    else:
        say(_describe(snapshot))
        say(f"Saved to {path} ({units.size(path.stat().st_size)}).")


def print_top(snapshot: Snapshot, types: list[TypeTotal], holders: list[Holder], as_json: bool) -> None:
    if as_json:
        listed = [{"name": name, "count": count, "bytes": size} for name, count, size in types]
        return print_json(
            {**_totals(snapshot), "types": listed, "holders": [_without(holder, "obj") for holder in holders]}
        )
    say(_describe(snapshot), "bold")
    say()
    rows = [
        (units.size(each.bytes), units.size(each.shared_bytes) if each.shared_bytes else "", each.path, each.type)
        for each in holders
    ]
    show(table(("RETAINS", "SHARES", "HOLDER", "TYPE"), rows, numeric=(0, 1)))
    say()
    return show(
        table(
            ("SIZE", "COUNT", "TYPE"), ((units.size(size), f"{count:,}", name) for name, count, size in types), (0, 1)
        )
    )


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
