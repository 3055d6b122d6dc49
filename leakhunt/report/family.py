"""What top and memory say about a process and its descendants together."""

from collections.abc import Mapping
from typing import Any

from leakhunt import units
from leakhunt.heap.listed import FamilyMemory
from leakhunt.heap.snapshot import Process
from leakhunt.report.tables import Columns, Size, Table, table_of


def family_title(family: FamilyMemory) -> str:
    root, *others = family.members
    return (
        f"{root.name} {root.pid} and {units.counted(len(others), 'descendant')}:"
        f" RSS {units.size(family.rss)}, counting shared pages once"
    )


def family_table(family: FamilyMemory, read: Mapping[int, Process]) -> Table:
    members = family.members
    columns: Columns = {
        "Pid": [str(each.pid) for each in members],
        "Parent": [str(each.parent) for each in members],
        "RSS": [Size(each.rss) for each in members],
        "Private": [Size(each.private) for each in members],
        "Name": [each.name for each in members],
        "Read": [
            f"{read[each.pid].interpreter}, {how_read(read[each.pid])}" if each.pid in read else "no"
            for each in members
        ],
    }
    return table_of("Processes", columns)


def how_read(process: Process) -> str:
    return "from a core" if process.method == "core" else f"by {process.method}, paused {process.pause_ms:.0f} ms"


def family_document(family: FamilyMemory, read: Mapping[int, dict[str, Any]]) -> dict[str, Any]:
    """`read` has the JSON of each process that has a snapshot."""
    processes = [
        {"pid": each.pid, "parent": each.parent, "name": each.name, "rss": each.rss, "private": each.private}
        | {"is_read": each.pid in read}
        | read.get(each.pid, {})
        for each in family.members
    ]
    return {"pid": family.members[0].pid, "rss": family.rss, "processes": processes}
