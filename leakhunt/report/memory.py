"""The output of memory."""

from dataclasses import asdict, dataclass

from leakhunt import units
from leakhunt.diagnose.footprint import PYMALLOC_FREE
from leakhunt.explain.memory import MemoryReport
from leakhunt.explain.pages import page_rows
from leakhunt.heap.dump import Dump
from leakhunt.heap.graph.holders import TypeTotal
from leakhunt.report import health, meanings
from leakhunt.report.terminal import print_json, say, show, table

# Less than this is what any interpreter has, so the text leaves it out.
WORTH_SHOWING = 250_000
SIZE_CLASSES_SHOWN = 5
POOLS_WORTH_SHOWING = 64


@dataclass(frozen=True)
class LiveFigures:
    """What only a running process can tell."""

    shared_with_others: int | None = None
    malloc_trim: int | None = None
    allocator_total: int | None = None


def print_memory(report: MemoryReport, live: LiveFigures, as_json: bool) -> None:
    process, footprint = report.process, report.footprint
    if as_json:
        return print_json(memory_document(report, live))
    limit = (
        f", of a limit of {units.size(process.memory_limit)} with {units.size(process.memory_room)} left"
        if process.memory_limit
        else ""
    )
    say(f"{process.name} {process.pid}, {process.interpreter}: RSS {units.size(footprint.rss)}{limit}", "bold")
    say()
    rows = [
        (units.size(size), f"{abs(size) / max(footprint.rss, 1):.0%}", name, meanings.OF_MEMORY[name])
        for name, size in (*footprint.rows, (meanings.UNEXPLAINED, footprint.unexplained))
    ]
    show(table(("SIZE", "SHARE", "WHAT", "MEANING"), rows, numeric=(0, 1)))
    say()
    say(str(health.of_rss(footprint)))
    if footprint.not_walked:
        say(footprint.not_walked)
    if live.allocator_total is not None:
        say(f"{process.malloc} itself counts {units.size(live.allocator_total)} in use.")
    if live.shared_with_others and live.shared_with_others >= WORTH_SHOWING:
        say(
            f"{units.size(live.shared_with_others)} of it is still shared with other processes,"
            " such as the one it was forked from."
        )
    if live.malloc_trim is not None:
        say(f"Tried in a copy, malloc_trim(0) returns {units.size(live.malloc_trim)}.")
    _print_pymalloc(report)
    _print_section(
        "Native memory, by probable owner", [(each.bytes, each.blocks, each.path) for each in report.native_owners]
    )
    _print_section("Native blocks that nothing points to", list(map(_as_row, report.lost_blocks)))
    _print_section("Objects with no known owner", list(map(_as_row, report.ownerless)))
    _print_section("Strings that interning made immortal", [_as_row(report.immortal_strings)])
    if report.overcounted:
        say()
        say("References that no owner explains", "bold")
        show(
            table(
                ("COUNT", "TO", "TYPE"),
                [(f"{each.unexplained:,}", each.path, each.type) for each in report.overcounted],
                numeric=(0,),
            )
        )


def print_pages(dump: Dump, as_json: bool) -> None:
    """What there is to say about the memory of another runtime, whose dump knows its pages but not its RSS."""
    rows = page_rows(dump)
    if as_json:
        return print_json(
            {
                "pid": dump.process.pid,
                "runtime": dump.process.runtime,
                "rss": None,
                "rows": [row._asdict() for row in rows],
                "unexplained": None,
                "pages": [each._asdict() for each in dump.pages],
            }
        )
    say(f"{dump.process.name}, {dump.process.runtime}: {units.size(sum(row.bytes for row in rows))}", "bold")
    say()
    listed = [(units.size(size), name, meanings.OF_MEMORY[name]) for name, size in rows]
    show(table(("SIZE", "WHAT", "MEANING"), listed, numeric=(0,)))
    say()
    counts = [(f"{slot} B", f"{page:,} B", *(f"{count:,}" for count in rest)) for slot, page, *rest in dump.pages]
    show(table(("SLOT", "PAGE", "PAGES", "LIVE SLOTS", "GARBAGE", "FREE"), counts, numeric=range(6)))
    say()
    return say("A dump has nothing on the rest of the process's memory.")


def _as_row(total: TypeTotal) -> tuple[int, int, str]:
    return total.bytes, total.objects, total.name


def _print_section(title: str, rows: list[tuple[int, int, str]]) -> None:
    if shown := [(units.size(size), f"{count:,}", name) for size, count, name in rows if size >= WORTH_SHOWING]:
        say()
        say(title, "bold")
        show(table(("SIZE", "COUNT", ""), shown, numeric=(0, 1)))


def _print_pymalloc(report: MemoryReport) -> None:
    if not report.arenas:
        return
    say()
    say(f"pymalloc has {units.counted(report.arenas, 'arena')}. The size classes with most free space:", "bold")
    emptiest = sorted(report.size_classes, key=lambda each: -each.free_blocks * each.block_size)[:SIZE_CLASSES_SHOWN]
    rows = [
        (
            f"{each.block_size} B",
            f"{each.pools:,}",
            f"{each.blocks_in_use / (each.blocks_in_use + each.free_blocks):.0%}",
            units.size(each.free_blocks * each.block_size),
        )
        for each in emptiest
    ]
    show(table(("BLOCK", "POOLS", "FULL", "FREE"), rows, numeric=range(4)))
    used = sum(each.blocks_in_use * each.block_size for each in report.size_classes)
    say(str(health.of_arenas(used, report.footprint[PYMALLOC_FREE])))
    if pinning := [each for each in report.survivors if each.pools >= POOLS_WORTH_SHOWING]:
        say()
        say("Survivors that pin nearly empty pools and arenas", "bold")
        pins = [(f"{each.objects:,}", f"{each.pools:,}", f"{each.arenas:,}", each.path) for each in pinning]
        show(table(("OBJECTS", "POOLS", "ARENAS", "HOLDER"), pins, numeric=range(3)))


def memory_document(report: MemoryReport, live: LiveFigures) -> dict[str, object]:
    process, footprint = report.process, report.footprint
    return {
        "pid": process.pid,
        "method": process.method,
        "rss": footprint.rss,
        "rows": [row._asdict() for row in footprint.rows],
        "unexplained": footprint.unexplained,
        "limit": process.memory_limit,
        "room": process.memory_room,
        "malloc": process.malloc,
        "not_walked": footprint.not_walked,
        **asdict(live),
        "arenas": report.arenas,
        "size_classes": list(map(asdict, report.size_classes)),
        "survivors": list(map(asdict, report.survivors)),
        "native_owners": list(map(asdict, report.native_owners)),
        "lost_blocks": [total._asdict() for total in report.lost_blocks],
        "ownerless": [total._asdict() for total in report.ownerless],
        "overcounted": list(map(asdict, report.overcounted)),
        "immortal_strings": report.immortal_strings._asdict(),
    }
