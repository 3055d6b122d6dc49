"""The output of memory, for a process and its descendants."""

from collections import Counter

from leakhunt.explain.memory import MemoryReport
from leakhunt.heap.listed import FamilyMemory
from leakhunt.report.family import family_document, family_table, family_title
from leakhunt.report.memory import LiveFigures, memory_document, print_memory
from leakhunt.report.tables import Sheet, Size, Table, print_sheet
from leakhunt.report.terminal import print_json, say

NOT_READ, COUNTED_AGAIN = "processes that were not read", "shared, and so counted more than once above"


def print_family_memory(
    family: FamilyMemory, reports: list[tuple[MemoryReport, LiveFigures]], notes: list[str], as_json: bool
) -> None:
    by_pid = {report.process.pid: (report, live) for report, live in reports}
    sums = Counter[str]()
    for report, _ in reports:
        sums.update(dict(report.footprint.rows))
    if not_read := sum(each.rss for each in family.members if each.pid not in by_pid):
        sums[NOT_READ] = not_read
    unexplained = sum(report.footprint.unexplained for report, _ in reports)
    rows = [*sums.items(), (COUNTED_AGAIN, family.rss - sums.total() - unexplained)]
    if as_json:
        documents = {pid: memory_document(*each) for pid, each in by_pid.items()}
        together = {"rows": [{"name": name, "bytes": size} for name, size in rows], "unexplained": unexplained}
        return print_json(
            memory_document(*reports[0]) | family_document(family, documents) | together | {"notes": notes}
        )
    listed = [(Size(size), name) for name, size in (*rows, ("unexplained", unexplained))]
    processes = family_table(family, {pid: report.process for pid, (report, _) in by_pid.items()})
    print_sheet(Sheet(family_title(family), notes, [processes, Table("Added up", ("Size", "What"), listed)]))
    largest = max((each for each in family.members if each.pid in by_pid), key=lambda each: each.private)
    say()
    say("The process with most private memory follows. `leakhunt memory PID --alone` shows any other.", "dim")
    return print_memory(*by_pid[largest.pid], as_json=False)
