"""Reading a process through /proc."""

import ctypes
import fcntl
import os
import re
import struct
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from leakhunt.capture.arch import processor
from leakhunt.errors import LeakhuntError, NotPermitted, ProcessGone

PAGEMAP_SCAN, PAGE_IS_GUARD = 0xC0606610, 1 << 8  # from linux/fs.h
PAGE_IS_IN_USE = 1 << 3 | 1 << 4  # present or swapped
RUNS_PER_SCAN = 512
YAMA_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str
    offset: int
    inode: int
    path: str


def read(pid: int, name: str) -> str:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return os.fsdecode(file.readall())


def status(pid: int, name: str = "status") -> dict[str, str]:
    return _fields(read(pid, name))


def memory_of_machine() -> dict[str, str]:
    return _fields(Path("/proc/meminfo").read_text())


def _fields(text: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in text.split("\n"))
    return {key: value.strip() for key, _, value in pairs}


def size_in(fields: dict[str, str], name: str) -> int:
    return int(fields.get(name, "0").split()[0]) * 1024


def shared_bytes(pid: int) -> int:
    """The pages that were written before a fork, and that another process still has too."""
    return size_in(status(pid, "smaps_rollup"), "Shared_Dirty")


def start_time(pid: int) -> float:
    """Seconds after boot."""
    return int(read(pid, "stat").rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")


def anonymous_rss(pid: int) -> int:
    """As RssAnon in `status`, which takes ten times as long to read."""
    _, resident, of_files, *_ = map(int, read(pid, "statm").split())
    return (resident - of_files) * processor.PAGE_SIZE


def cpu_microseconds(pid: int) -> int:
    """From the clock that clock_getcpuclockid() gives, since `stat` counts only whole ticks."""
    return time.clock_gettime_ns(~pid << 3 | 2) // 1000


def page_faults(pid: int) -> int:
    minor, _, major = read(pid, "stat").rpartition(")")[2].split()[7:10]
    return int(minor) + int(major)


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def is_running(pid: int) -> bool:
    """False also once it has begun to exit, when its memory is gone."""
    try:
        return "VmRSS" in status(pid)
    except (FileNotFoundError, ProcessLookupError):
        return False


def require_awake(pid: int) -> None:
    if status(pid)["State"].startswith("T"):
        raise LeakhuntError(f"Process {pid} is stopped.", f"Let it go on with `kill -CONT {pid}`.")


def require_untraced(pid: int) -> None:
    """It waits a while, since another leakhunt soon lets go."""
    for _ in range(100):
        if (tracer := status(pid)["TracerPid"]) == "0":
            return
        time.sleep(0.01)
    raise LeakhuntError(f"Process {pid} is being traced by {tracer}.", "Detach that debugger or strace first.")


def shares_namespace(pid: int, kind: str) -> bool:
    ours = f"/proc/self/ns/{kind}"
    return not os.path.exists(ours) or os.path.samefile(f"/proc/{pid}/ns/{kind}", ours)


def heap_start(pid: int) -> int:
    return int(read(pid, "stat").rpartition(")")[2].split()[44])


def _parse_mapping(line: str) -> Mapping:
    span, permissions, offset, _, inode, *path = line.split(maxsplit=5)
    start, end = (int(address, 16) for address in span.split("-"))
    return Mapping(start, end, permissions, int(offset, 16), int(inode), "".join(path))


def mappings(pid: int) -> list[Mapping]:
    return list(map(_parse_mapping, read(pid, "maps").split("\n")[:-1]))


def anonymous_bytes_by_mapping(pid: int) -> dict[Mapping, int]:
    """This makes the kernel walk the page tables, during which the process cannot map memory. So ask it of a clone."""
    lines = re.findall(r"^(?:[0-9a-f]+-.*|Anonymous:.*)", read(pid, "smaps"), re.MULTILINE)
    return {
        _parse_mapping(line): int(size.split()[1]) * 1024 for line, size in zip(lines[::2], lines[1::2], strict=True)
    }


def has_memory_that_forks_lack(pid: int) -> bool:
    """Whether any is marked MADV_DONTFORK or MADV_WIPEONFORK. glibc's own pages for getrandom, marked dp, are not."""
    marked = re.findall(r"^VmFlags:.* (?:dc|wf) .*", read(pid, "smaps"), re.MULTILINE)
    return any(" dp " not in flags for flags in marked)


def mappings_with_private_pages(pid: int) -> list[Mapping]:
    entries = re.split(r"\n(?=[0-9a-f]+-)", read(pid, "smaps"))
    in_use = re.compile(r"^(?:Anonymous|Swap|\w+_Hugetlb): +[1-9]", re.MULTILINE)
    return [_parse_mapping(entry.partition("\n")[0]) for entry in entries if in_use.search(entry)]


def scan_pages(pid: int, start: int, end: int, kinds: int, most_bytes: int = 0) -> tuple[list[tuple[int, int]], int]:
    """Runs of pages that are of any of these kinds, and the address that the scan reached. Holes cost nothing."""
    found = (ctypes.c_uint64 * 3 * RUNS_PER_SCAN)()
    limits = (len(found), most_bytes // processor.PAGE_SIZE)
    wanted = (0, 0, kinds, kinds)  # the masks: inverted, all of, any of, reported
    request = bytearray(struct.pack("<12Q", 12 * 8, 0, start, end, 0, ctypes.addressof(found), *limits, *wanted))
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        count = fcntl.ioctl(pagemap, PAGEMAP_SCAN, request)
    # Without a run it has seen all that there is, even of a process that has ended.
    return [(first, last) for first, last, _ in found[:count]], struct.unpack("<12Q", request)[4] if count else end


def guard_pages(pid: int) -> list[range]:
    """Pages that fault although `maps` calls them readable, in order. Linux tells from 6.15."""
    guards: list[range] = []
    with suppress(OSError):
        count = RUNS_PER_SCAN
        while count == RUNS_PER_SCAN:
            runs, _ = scan_pages(pid, guards[-1].stop if guards else 0, processor.END_OF_MEMORY, PAGE_IS_GUARD)
            guards += [range(*run) for run in runs]
            count = len(runs)
    return guards


def thread_ids(pid: int) -> set[int]:
    return set(map(int, os.listdir(f"/proc/{pid}/task")))


def threads(pid: int, name: str, without: Container[int] = ()) -> dict[int, str]:
    """One file of each thread, by thread id. Threads that end meanwhile are left out."""
    found = {}
    for thread in thread_ids(pid):
        if thread not in without:
            with suppress(FileNotFoundError, ProcessLookupError):
                found[thread] = read(pid, f"task/{thread}/{name}").strip()
    return found


def running_threads(pid: int) -> int:
    return sum(stat.rpartition(")")[2].split()[:1] == ["R"] for stat in threads(pid, "stat").values())


class Memory:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    @classmethod
    def of(cls, pid: int) -> "Memory":
        return cls(os.open(f"/proc/{pid}/mem", os.O_RDWR))

    def fileno(self) -> int:
        return self._descriptor

    def close(self) -> None:
        os.close(self._descriptor)

    def is_gone(self) -> bool:
        """After exec or exit it reads as empty. Until then, an address that is not mapped gives an error."""
        with suppress(OSError):
            return not self.read_up_to(0, 1)
        return False

    def read_up_to(self, address: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, address) if 0 <= address < 2**63 - size else b""

    def read(self, address: int, size: int) -> bytes:
        if len(data := self.read_up_to(address, size)) < size:
            raise OSError(f"cannot read the memory at {address:#x}")
        return data

    def unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def word(self, address: int) -> int:
        return self.unpack("<Q", address)[0]

    def write(self, address: int, data: bytes) -> None:
        if os.pwrite(self._descriptor, data, address) < len(data):
            raise OSError(f"cannot write the memory at {address:#x}")


@contextmanager
def explaining_failures(pid: int) -> Iterator[None]:
    """Whatever fails because the process ended or is not ours to read is reported as that."""
    try:
        yield
    except (OSError, LeakhuntError) as error:
        if not is_running(pid):
            raise ProcessGone(pid) from error
        if isinstance(error, PermissionError):
            raise _not_permitted(pid) from error
        if isinstance(error, OSError):
            raise LeakhuntError(f"Cannot read process {pid}: {error}.", "Try again.") from error
        raise


def _not_permitted(pid: int) -> NotPermitted:
    problem = f"Not permitted to attach to process {pid}."
    scope = YAMA_SCOPE.read_text().strip() if YAMA_SCOPE.exists() else "0"
    if scope == "3":
        remedy = "kernel.yama.ptrace_scope is 3, which forbids all attaching until a reboot."
    elif os.geteuid() == 0:
        remedy = "In a container, add the SYS_PTRACE capability (`docker run --cap-add SYS_PTRACE`)."
    elif status(os.getpid()).get("Seccomp", "0") != "0":
        # A capability that is added to a container does not reach its ordinary users.
        remedy = "Run leakhunt with sudo, or in a container as root, with `docker run --cap-add SYS_PTRACE`."
    else:
        remedy = "Run leakhunt with sudo."
    if scope in ("1", "2"):
        remedy += f" kernel.yama.ptrace_scope is {scope}, so even your own processes need that."
    without = "Without ptrace, use `leakhunt run`, or call leakhunt.listen() in the program and hunt as its user."
    return NotPermitted(problem, f"{remedy} {without}")
