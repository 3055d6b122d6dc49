"""Where the memory in another runtime's dump is."""

from leakhunt.diagnose.footprint import Row
from leakhunt.heap.dump import Dump


def page_rows(dump: Dump) -> list[Row]:
    live = sum(each.live_slots * each.slot_size for each in dump.pages)
    garbage = sum(each.garbage_slots * each.slot_size for each in dump.pages)
    free = sum(each.free_slots * each.slot_size for each in dump.pages)
    return [
        Row("live slots", live),
        Row("garbage slots", garbage),
        Row("free slots", free),
        Row(
            "page headers and padding", sum(each.pages * each.page_size for each in dump.pages) - live - garbage - free
        ),
        Row("live objects' data outside the pages", max(dump.object_bytes - live, 0)),
    ]
