"""Says what each mapping of a process is for, so that the walk knows where the allocators and the native roots are."""

import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from leakhunt.capture.arch import processor
from leakhunt.capture.cpython.elf import load_image
from leakhunt.capture.cpython.interpreter import LIBC, Interpreter
from leakhunt.capture.linux.procfs import Mapping
from leakhunt.capture.linux.target_files import OpenFile
from leakhunt.capture.linux.threads import Position
from leakhunt.capture.walker.protocol import Role

# A mapping is taken for a thread's stack if it follows a guard. A larger gap is more likely an allocator's reserve.
LARGEST_GUARD = 1 << 20
ALLOCATORS = {"jemalloc": "mallctl", "tcmalloc": "tc_malloc", "mimalloc": "mi_malloc"}


@dataclass(frozen=True)
class AddressSpace:
    """A process's, at the instant of its snapshot."""

    written: dict[Mapping, int]  # every mapping in order, with its anonymous bytes
    guards: list[range]
    heap_start: int
    threads: list[Position]  # the whole stack of a thread that is not among these counts as live
    open_file: OpenFile


@dataclass(frozen=True)
class Region:
    mapping: Mapping
    role: Role
    live_from: int  # in a stack that a thread is using, where its live part starts; otherwise 0
    image: Mapping | None  # for static data, the first mapping of its executable or library


@dataclass(frozen=True)
class Survey:
    regions: list[Region]
    heap: range  # what brk() has added
    registers: list[int]
    private_file_bytes: int  # pages of files that the process has written to, and its static data
    malloc: str
    malloc_symbols: dict[str, int]
    open_file: OpenFile


def survey(interpreter: Interpreter, space: AddressSpace) -> Survey:
    written, mappings, guards = space.written, list(space.written), space.guards
    stack_pointers = sorted(thread.stack for thread in space.threads)
    regions: list[Region] = []
    images = {mapping.path: mapping for mapping in reversed(mappings) if mapping.offset == 0}
    with_code = {mapping.path for mapping in mappings if "x" in mapping.permissions and mapping.path.startswith("/")}
    for whole, mapping in ((each, part) for each in mappings for part in _split_at_guards(each, guards)):
        before = regions[-1] if regions and regions[-1].mapping.end == mapping.start else None
        if mapping.permissions not in ("rw-p", "rwxp"):
            regions.append(Region(mapping, Role.OTHER, 0, None))
        elif mapping.path in with_code and mapping.path in images:
            regions.append(_static_data(interpreter, mapping, images[mapping.path]))
        elif _is_anonymous(mapping):
            regions += _anonymous(interpreter, mapping, before, stack_pointers, bool(written[whole]))
        else:
            regions.append(Region(mapping, Role.OTHER, 0, None))
    walked = {region.mapping.end for region in regions if region.role in (Role.ANONYMOUS, Role.STACK)}
    walked |= {guard.stop for guard in guards}
    brk = [mapping for mapping in mappings if mapping.path == "[heap]"]
    malloc, symbols = _identify_malloc(interpreter, [images[path] for path in with_code & images.keys()])
    return Survey(
        regions=regions,
        heap=range(space.heap_start, brk[-1].end) if brk else range(0),
        registers=[word for thread in space.threads for word in thread.words],
        private_file_bytes=sum(size for mapping, size in written.items() if mapping.end not in walked),
        malloc=malloc,
        malloc_symbols=symbols,
        open_file=space.open_file,
    )


def _split_at_guards(mapping: Mapping, guards: list[range]) -> Iterator[Mapping]:
    """From 2.42, glibc puts a stack's guard inside the stack's mapping. This makes it a mapping of its own again."""
    at = mapping.start
    first, last = (bisect_right(guards, edge, key=lambda guard: guard.stop) for edge in (at, mapping.end))
    for guard in guards[first : last + 1] if _is_anonymous(mapping) else []:
        if guard.start >= mapping.end:
            break
        if at < guard.start:
            yield mapping._replace(start=at, end=guard.start)
        start, at = max(at, guard.start), min(guard.stop, mapping.end)
        yield mapping._replace(start=start, end=at, permissions="---p")
    if at < mapping.end:
        yield mapping._replace(start=at)


def _is_anonymous(mapping: Mapping) -> bool:
    return not mapping.path or mapping.path.startswith(("[heap", "[stack", "[anon"))


def _static_data(interpreter: Interpreter, mapping: Mapping, image: Mapping) -> Region:
    if image.path in (interpreter.python.path, interpreter.executable and interpreter.executable.path):
        role = Role.INTERPRETER_DATA
    elif LIBC.match(os.path.basename(image.path)):
        role = Role.LIBC_DATA
    else:
        role = Role.DATA
    return Region(mapping, role, 0, image)


def _anonymous(
    interpreter: Interpreter, mapping: Mapping, before: Region | None, stack_pointers: list[int], is_used: bool
) -> list[Region]:
    """The zeroed end of an image's data has no file, and the kernel joins it to whatever is mapped after it."""
    regions = []
    if before and before.image and (image := load_image(interpreter.memory, before.image)):
        last = max((span.stop for span in image.data), default=0)
        data_end = min(last + -last % processor.PAGE_SIZE, mapping.end)  # rounded up to a whole page
        if data_end > mapping.start:
            regions.append(Region(mapping._replace(end=data_end), before.role, 0, before.image))
            mapping = mapping._replace(start=data_end)
    if mapping.start == mapping.end:
        return regions
    guard = before.mapping if before and before.mapping.permissions == "---p" and not before.mapping.path else None
    in_use = stack_pointers[bisect_left(stack_pointers, mapping.start) : bisect_left(stack_pointers, mapping.end)]
    if mapping.path == "[stack]" or (guard and guard.end - guard.start <= LARGEST_GUARD):
        # The kernel does not tell where a running thread's stack ends, so then all of it counts as live.
        return [
            *regions,
            Region(mapping, Role.STACK, max(min(in_use, default=0) - processor.RED_ZONE, mapping.start), None),
        ]
    return [*regions, Region(mapping, Role.ANONYMOUS if is_used else Role.OTHER, 0, None)]


def _identify_malloc(interpreter: Interpreter, images: list[Mapping]) -> tuple[str, dict[str, int]]:
    """Whose malloc is in use, and the addresses of its functions that tell about it."""
    wanted = ("mallctl", "MallocExtension_GetNumericProperty", "mallinfo2", "malloc_trim")
    others = [
        load_image(interpreter.memory, first) for first in images if re.search("malloc", os.path.basename(first.path))
    ]
    for image in filter(None, (interpreter.executable, *others, *interpreter.libc)):
        if image.find("malloc"):
            markers = ALLOCATORS | {"glibc": "gnu_get_libc_version"}
            name = next(
                (name for name, symbol in markers.items() if image.find(symbol)),
                "musl" if "musl" in image.path else "unknown",
            )
            return name, {symbol: address for symbol in wanted if (address := image.find(symbol))}
    return "unknown", {}
