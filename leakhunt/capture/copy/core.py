"""Reads a core file as a copy: the same helper is filled from the file."""

import hashlib
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from leakhunt import units
from leakhunt.capture.arch import processor, require_platform
from leakhunt.capture.copy.core_file import AT_PHDR, AT_RANDOM, CoreFile, parse_core
from leakhunt.capture.copy.core_memory import CoreMemory
from leakhunt.capture.copy.helper import Helper, started_helper
from leakhunt.capture.copy.instant import as_thread, judge, thread_to_be
from leakhunt.capture.copy.replica import Replica, bytes_by_mapping
from leakhunt.capture.copy.room import Room
from leakhunt.capture.copy.unpacking import opened_core
from leakhunt.capture.cpython.interpreter import Interpreter, identify_interpreter, validate
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.procfs import Mapping
from leakhunt.capture.linux.spans import Spans, joined, spans_of, total_size
from leakhunt.capture.walker.job import Task
from leakhunt.capture.walker.pipes import SIGNS_OF_AN_EARLY_END
from leakhunt.capture.walker.reading import WALKER_SHARE_OF_HEAP, Subject, Unreadable, read_heap
from leakhunt.capture.walker.regions import AddressSpace, survey
from leakhunt.errors import LeakhuntError, NotPython
from leakhunt.heap.dump import dumped_process
from leakhunt.heap.snapshot import Process, Snapshot

NAMES_SHOWN = 5
# A core's code may be anyone's. It gets some twenty times the time that a walk takes, and this much memory in all.
WALK_SECONDS, WALK_SECONDS_PER_BYTE, LOOK_EVERY_SECONDS = 10.0, 60e-9, 0.02
SPARE_BYTES, HELPER_FACTOR, ANALYSIS_FACTOR = 256 << 20, 2, 8


@dataclass(frozen=True)
class _Opened:
    core: CoreFile
    memory: CoreMemory
    interpreter: Interpreter
    process: Process  # without what only the whole of its memory tells


def process_in_core(path: Path, root: Path) -> Process:
    """Whose core this is, and of when, without walking the heap."""
    with _opened(path, root, Room(str(path), None)) as opened:
        return opened.process


def read_core(path: Path, root: Path, *, with_values: bool, with_buffers: bool) -> Snapshot:
    room = Room(str(path), None)
    with _opened(path, root, room) as opened:
        core, memory, interpreter = opened.core, opened.memory, opened.interpreter
        of_files = {file.start for file in core.files}
        stored = [memory.stored_pages(each, with_zeroes=each.start in of_files) for each in core.segments]
        pages = joined(*stored)
        room.require(int(total_size(pages) * (1 + WALKER_SHARE_OF_HEAP)))
        subject = _describe(opened, pages)
        has_gaps = bool(core.lost_bytes or memory.missing_binaries())
        task = Task(with_values, with_buffers, stays_for_experiments=False, tolerates_damage=True, has_gaps=has_gaps)
        thread = (0, 0)
        with suppress(OSError, LeakhuntError):  # the threads' states may be lost, or the C library
            thread = thread_to_be(interpreter)
        mappings = [region.mapping for region in subject.survey.regions]
        with started_helper(interpreter, mappings) as helper:
            _fill(helper, opened, stored, room)
            with _bounded(helper, total_size(pages)):

                def watch(for_analysis: int) -> None:
                    room.watch(for_analysis)
                    if for_analysis > SPARE_BYTES + ANALYSIS_FACTOR * subject.process.rss:
                        raise ValueError("its heap leads to far more objects than it has room for")

                return read_heap(helper.pipes, subject, as_thread(task, *thread, subject.survey), watch).snapshot


@contextmanager
def _opened(path: Path, root: Path, room: Room) -> Iterator[_Opened]:
    require_platform()
    damage = (*SIGNS_OF_AN_EARLY_END, OverflowError, Unreadable)
    try:
        with opened_core(path, room) as file:
            core = parse_core(file.fileno())
            memory = CoreMemory(file.fileno(), core, root)
            interpreter = _find_interpreter(path, core, memory)
            yield _Opened(core, memory, interpreter, _process(core, interpreter, path.stat().st_mtime))
    except (*damage, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            problem = f"Cannot read {path}: {error.strerror}."
            raise LeakhuntError(problem, "Check the name, and who may read the file.") from error
        is_told = isinstance(error, ValueError)
        raise LeakhuntError(
            f"{path} starts like a core file, but {error if is_told else 'its heap cannot be walked'}.",
            "Copy it again, or make a new one and let it finish.",
        ) from error


def _find_interpreter(path: Path, core: CoreFile, memory: CoreMemory) -> Interpreter:
    executable = _mapping_at(memory.mappings, core.auxiliary.get(AT_PHDR, 0))
    try:
        interpreter = identify_interpreter(core.pid, memory, memory.mappings, executable.path if executable else "")
        validate(interpreter, has_gaps=bool(core.lost_bytes))
    except (LeakhuntError, OSError) as error:
        if missing := memory.missing_binaries():
            raise LeakhuntError(
                f"{path} cannot be read without its binaries, and these are missing: {_some_of(missing)}.",
                "Give --root a folder that has them under the same paths, such as the container's unpacked image.",
            ) from error
        if core.lost_bytes:
            raise LeakhuntError(
                f"{path} was cut short, and the interpreter's own state is in the {units.size(core.lost_bytes)} lost.",
                "Make a new one with no limit on its size: `ulimit -c unlimited`, or systemd's ExternalSizeMax=.",
            ) from error
        if isinstance(error, NotPython):
            raise LeakhuntError(
                f"{path} is not the core of a running CPython.", "If it is, set its coredump_filter back to 0x33."
            ) from error
        raise
    return interpreter


def _process(core: CoreFile, interpreter: Interpreter, written: float) -> Process:
    """A core has no time in it. The addresses that the kernel chose at random tell its process from any other."""
    places = b"".join(struct.pack("<Q", address) for address in core.auxiliary.values())
    return replace(
        dumped_process(f"core {hashlib.sha256(places).hexdigest()[:16]}", core.name, written, core.pid),
        runtime=None,
        python=interpreter.version,
        is_free_threaded=interpreter.is_free_threaded,
        method="core",
    )


def _describe(opened: _Opened, pages: Spans) -> Subject:
    """Its RSS is what the core shows of it: the pages that it has written to, and that are not all zeroes."""
    core, memory, interpreter = opened.core, opened.memory, opened.interpreter
    written = bytes_by_mapping(memory.mappings, pages)
    heap = _program_break(interpreter, memory.mappings)
    stack = _mapping_at(memory.mappings, core.auxiliary.get(AT_RANDOM, 0))
    named = {_named(each, heap, stack, size): size if _is_written(each) else 0 for each, size in written.items()}
    surveyed = survey(interpreter, AddressSpace(named, [], heap.start, memory.positions, memory.open_file))
    size = sum(named.values())
    process = replace(opened.process, rss=size, anonymous=size, malloc=surveyed.malloc, doubt=_account(opened))
    return Subject(interpreter, surveyed, process)


def _is_written(mapping: Mapping) -> bool:
    return not mapping.path or "w" in mapping.permissions


def _named(mapping: Mapping, heap: range, stack: Mapping | None, size: int) -> Mapping:
    """As /proc would have it. gcore calls a stack's guard readable."""
    if mapping.path:
        return mapping
    if mapping.permissions == "r--p" and not size:
        return mapping._replace(permissions="---p")
    return mapping._replace(path="[stack]" if mapping == stack else "[heap]" if mapping.end - 1 in heap else "")


def _program_break(interpreter: Interpreter, mappings: list[Mapping]) -> range:
    """What brk() has added: the anonymous mappings that lead up to glibc's note of its end."""
    try:
        last = _mapping_at(mappings, interpreter.memory.word(interpreter.find("__curbrk")) - 1)
    except (LeakhuntError, OSError):
        last = None
    if not last or last.path:
        return range(0)
    start = last.start
    for mapping in reversed(mappings):
        start = mapping.start if mapping.end == start and not mapping.path else start
    # Without random addresses, it follows right on the executable's zeroed data.
    ends = [span.stop + -span.stop % processor.PAGE_SIZE for span in getattr(interpreter.executable, "data", [])]
    return range(max([start, *(end for end in ends if end < last.end)]), last.end)


def _mapping_at(mappings: list[Mapping], address: int) -> Mapping | None:
    return next((mapping for mapping in mappings if mapping.start <= address < mapping.end), None)


def _account(opened: _Opened) -> str | None:
    sentences = []
    if lost := opened.core.lost_bytes:
        whole = sum(segment.dumped for segment in opened.core.segments)
        sentences.append(
            f"The core was cut short, and lacks {units.size(lost)} of {units.size(whole)}. The objects in that part are"
            " left out, and what only they refer to seems to have no owner."
        )
    if missing := opened.memory.missing_binaries():
        sentences.append(
            f"Not found: {_some_of(missing)}. Objects of their types lack names or references; --root can supply them."
        )
    with suppress(OSError, LeakhuntError):
        sentences.append(judge(opened.interpreter, opened.memory.positions).doubt(opened.interpreter) or "")
    return " ".join(sentences).strip() or None


def _some_of(names: list[str]) -> str:
    others = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + others


def _fill(helper: Helper, opened: _Opened, stored: list[Spans], room: Room) -> None:
    """`stored` has the pages of each segment."""
    segments = opened.core.segments
    wanted = [spans[:0] if each.permissions == "---p" else spans for each, spans in zip(segments, stored, strict=True)]
    pages = np.concatenate([spans_of([]), *wanted])
    shifts = np.repeat([each.offset - each.start for each in segments], list(map(len, wanted)))
    replica = Replica(helper, opened.memory.open_file)
    replica.follow(opened.memory.mappings)
    replica.populate(pages)
    replica.fill(pages, opened.memory.fileno(), shift=shifts)
    replica.finish(pages)
    if helper.wait(room.watch):
        raise ValueError("it has become shorter since it was opened")
    helper.end_orders()


@contextmanager
def _bounded(helper: Helper, size: int) -> Iterator[None]:
    """Ends a helper that takes too long or too much. It counts looks, and so no time for which it is suspended."""
    is_done = threading.Event()

    def watch() -> None:
        with suppress(OSError):
            for _ in range(int((WALK_SECONDS + WALK_SECONDS_PER_BYTE * size) / LOOK_EVERY_SECONDS)):
                if is_done.wait(LOOK_EVERY_SECONDS):
                    return
                status = procfs.status(helper.pid)
                taken = sum(procfs.size_in(status, name) for name in ("RssAnon", "RssShmem", "VmPTE"))
                if taken > SPARE_BYTES + HELPER_FACTOR * size:
                    break
        helper.kill()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        is_done.set()
        watcher.join()
