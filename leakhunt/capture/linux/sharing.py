"""How much memory a process and its descendants have together. A forked worker shares many pages with its master."""

from collections import Counter
from contextlib import suppress

import psutil

from leakhunt.capture.linux import procfs
from leakhunt.heap.listed import FamilyMemory, Member

FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags of /proc/PID/stat


def family_memory(processes: list[psutil.Process]) -> FamilyMemory:
    """Call it before a snapshot, whose clone would share every page. Those that cannot be read are left out."""
    members, proportional, largest = [], Counter[str](), Counter[str]()
    for process in processes:
        with suppress(psutil.Error, OSError):
            mappings = process.memory_maps()
            flags = int(procfs.read(process.pid, "stat").rpartition(")")[2].split()[6])
            rss = sum(each.rss for each in mappings)
            private = sum(each.private_clean + each.private_dirty for each in mappings)
            is_fork = bool(flags & FORKED_WITHOUT_EXEC)
            members.append(Member(process.pid, process.ppid(), process.name(), rss, private, is_fork))
            proportional.update({each.path: each.pss for each in mappings})
            largest |= Counter({each.path: each.rss for each in mappings})
    # PSS divides each page among all that have it. For a library that includes strangers, and the sum is then too low.
    return FamilyMemory(members, (proportional | largest).total())
