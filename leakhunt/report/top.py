"""The output of top, which peak's includes."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from leakhunt import units
from leakhunt.explain.threads import Stack
from leakhunt.explain.top import Row, Top
from leakhunt.heap.listed import FamilyMemory
from leakhunt.heap.stacks import Frame
from leakhunt.report.family import family_document, family_table, family_title
from leakhunt.report.listings import Totals
from leakhunt.report.stacks import frame_document
from leakhunt.report.tables import Columns, Count, Sheet, Size, Table, table_of

PIDS_NAMED = 2
STACKS_SHOWN = 10


@dataclass(frozen=True)
class TopReport:
    top: Top
    read: list[Totals]  # of each process that has a snapshot
    stacks: list[Stack] = field(default_factory=list)
    family: FamilyMemory | None = None  # None for one process
    notes: list[str] = field(default_factory=list)

    def document(self, limit: int | None) -> dict[str, Any]:
        top, document = self.top, self.read[0].document()
        if self.family:
            document |= family_document(self.family, {each.process.pid: each.document() for each in self.read})
            document |= {
                "objects": sum(each.objects for each in self.read),
                "bytes": sum(each.bytes for each in self.read),
            }
        return document | {
            "opened": asdict(top.opened) | {"children": top.children} if top.opened else None,
            "types": [{"name": name, "count": count, "bytes": size} for name, count, size in top.types[:limit]],
            "holders": list(map(asdict, top.holders)),
            "threads": [
                {"count": each.threads, "stack": list(map(frame_document, each.frames))} for each in self.stacks
            ],
            "notes": self.notes,
        }

    def sheet(self, limit: int) -> Sheet:
        top, types = self.top, self.top.types[:limit]
        tables = (
            [family_table(self.family, {each.process.pid: each.process for each in self.read})] if self.family else []
        )
        by_type: Columns = {
            "Size": [Size(each.bytes) for each in types],
            "Count": [Count(each.objects) for each in types],
            "Type": [each.name for each in types],
        }
        tables += [self._holders(), table_of("Types inside it" if top.opened else "Types", by_type), self._threads()]
        title = family_title(self.family) if self.family else str(self.read[0])
        lead = [_describe(top.opened)] if top.opened else []
        return Sheet(title, lead + self.notes, [each for each in tables if each.rows])

    def _holders(self) -> Table:
        top, rows = self.top, self.top.holders
        uses = Counter(row.path for row in rows)
        columns: Columns = {
            "Retains": [Size(row.bytes) for row in rows],
            "Shares": [Size(row.shared_bytes) if row.shared_bytes else "" for row in rows],
            "Count": [Count(row.count) if row.count > len(row.pids) else "" for row in rows],
            "Holder": [row.path for row in rows],
            "Type": [row.type for row in rows],
            # An item that has no path of its own can be opened by its address.
            "Address": [f"{row.address:#x}" if uses[row.path] > 1 else "" for row in rows],
            "In": [_pids(row) if self.family else "" for row in rows],
        }
        total = units.size(sum(row.total for row in rows))
        if top.opened and top.opened.count == len(top.opened.pids) and top.children > len(rows):
            return table_of(f"The {len(rows)} largest of its {top.children:,} children have {total}", columns)
        return table_of(f"Its children have {total}" if top.opened else f"The largest holders have {total}", columns)

    def _threads(self) -> Table:
        stacks = sorted(self.stacks, key=lambda each: not each.users)[:STACKS_SHOWN]
        columns: Columns = {
            "Threads": [Count(each.threads) for each in stacks],
            "In your code": [_place(each.users) if each.users else "" for each in stacks],
            "Innermost call": [_place(each.frames[0]) if each.frames[0] != each.users else "" for each in stacks],
        }
        left_out = sum(each.threads for each in self.stacks) - sum(each.threads for each in stacks)
        return table_of("Where the threads were" + (f", but for {left_out:,} more" if left_out else ""), columns)


def _describe(opened: Row) -> str:
    what = opened.type if opened.count <= len(opened.pids) else f"{opened.count:,} x {opened.type}"
    shared = f", and shares {units.size(opened.shared_bytes)} with other holders" if opened.shared_bytes else ""
    return (
        f"{opened.path} ({what}) retains {units.size(opened.bytes)}{shared}."
        if opened.count
        else "No such object is alive."
    )


def _pids(row: Row) -> str:
    return ", ".join(map(str, row.pids)) if len(row.pids) <= PIDS_NAMED else units.counted(len(row.pids), "process")


def _place(frame: Frame) -> str:
    return f"{frame.function}() at {frame.filename}:{frame.line}"
