"""Starts an unedited program with collector_site.py in it, to record it or to try a setting on it."""

import marshal
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import psutil

from leakhunt.capture.arch import PROCESSOR_NAMES
from leakhunt.capture.cpython.layouts import Layout, layout_for, supported_range
from leakhunt.capture.recorders.collector import generation_offsets
from leakhunt.capture.recorders.collector_trace import CollectorLayout, Ending, Recording, TimedRun, read_trace
from leakhunt.errors import LeakhuntError
from leakhunt.model.collector.rules import Rules, Thresholds, rules_for

LIBRARY = Path(__file__).with_name("_collector.abi3.so")
STDERR = 2
GRACE = 3  # seconds between asking a program to stop and insisting
REFUSALS = {
    "release": (
        "tune cannot model the collector of this build of Python {}.",
        f"It covers the default builds of CPython {supported_range()}, but not the incremental collector"
        " of 3.14.0 to 3.14.4, which 3.14.5 replaced.",
    ),
    "layout": ("This CPython {} is not laid out as its release's headers say.", "Upgrade leakhunt."),
    "ctypes": ("This CPython {} has no ctypes module, which loads the recorder.", "Use a build that has it."),
    "space": ("There is no room for the recording.", "Lower --limit, or set TMPDIR to a disk with more space."),
}
Notes = dict[str, list[list[str]]]  # the lines that collector_site.py wrote, by their first word


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    seconds: float | None = None  # after which the program is stopped
    output_to_stderr: bool = False


def record(launch: Launch, limit: int) -> Recording:
    """After `limit` events the recording ends and the program goes on."""
    if not LIBRARY.exists():
        raise LeakhuntError("This installation has no recorder.", f"tune needs Linux on {PROCESSOR_NAMES}.")
    with tempfile.TemporaryDirectory(prefix="leakhunt-") as directory:
        notes, ending = _run(launch, Path(directory), {"record": (str(LIBRARY), limit)})
        if not (path := Path(directory, "trace")).exists() or not path.stat().st_size:
            raise LeakhuntError("The program ended before the recording began.", "Give it more time.")
        young, middle, old = map(int, notes["thresholds"][-1])
        version, objects = tuple(map(int, notes["version"][0])), int(notes["objects"][0][0])
        return Recording(version, (young, middle, old), objects, read_trace(path), ending)


def try_setting(launch: Launch, thresholds: Thresholds, freeze_after: int | None = None) -> TimedRun:
    """With `freeze_after`, calls gc.freeze() at the end of that many automatic collections."""
    with tempfile.TemporaryDirectory(prefix="leakhunt-") as directory:
        notes, ending = _run(launch, Path(directory), {"setting": (thresholds, freeze_after)})
    return TimedRun([(int(generation), float(seconds)) for generation, seconds in notes["collection"]], ending)


def _releases() -> dict[tuple[int, int, int], dict[str, object]]:
    """Any command may start any Python, so which one it is shows only once it runs."""
    return {
        version: {
            "layout": bytes(_collector_layout(layout, rules)),
            "thresholds": generation_offsets(layout, "generation_threshold"),
        }
        for version in product([3], range(9, 30), range(40))
        if (layout := layout_for(version)) and not (rules := rules_for(version)).incremental
    }


def _collector_layout(layout: Layout, rules: Rules) -> CollectorLayout:
    return CollectorLayout(
        generations=tuple(generation_offsets(layout)),
        thresholds=tuple(generation_offsets(layout, "generation_threshold")),
        counts=tuple(generation_offsets(layout, "generation_count")),
        enabled=layout["interpreter_gc"] + layout["gc_enabled"],
        collecting=layout["interpreter_gc"] + layout["gc_collecting"],
        sizeof_type=layout["sizeof_type"],
        waits_for_eval_breaker=rules.waits_for_eval_breaker,
        reuses_methods=rules.reuses_methods,
    )


def _run(launch: Launch, directory: Path, orders: dict[str, object]) -> tuple[Notes, Ending]:
    shutil.copy(Path(__file__).with_name("collector_site.py"), directory / "sitecustomize.py")
    # Format 4 is one that every interpreter reads.
    (directory / "orders").write_bytes(marshal.dumps({"releases": _releases(), **orders}, 4))
    path = os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")]))
    ending = _wait_for(launch, {**os.environ, "PYTHONPATH": path})
    notes: Notes = defaultdict(list)
    with suppress(FileNotFoundError):
        for first, *rest in map(str.split, (directory / "notes").read_text().splitlines()):
            notes[first].append(rest)
    if not notes["version"]:
        raise LeakhuntError(
            f"{launch.command[0]} started no Python that leakhunt could record.",
            "tune gets in through PYTHONPATH and sitecustomize, so the command must run Python without -E, -I or -S.",
        )
    if notes["refused"]:
        problem, remedy = REFUSALS[notes["refused"][0][0]]
        raise LeakhuntError(problem.format(".".join(notes["version"][0])), remedy)
    return notes, ending


def _wait_for(launch: Launch, environment: dict[str, str]) -> Ending:
    began = time.monotonic()
    try:
        program = subprocess.Popen(launch.command, env=environment, stdout=STDERR if launch.output_to_stderr else None)
    except OSError as error:
        raise LeakhuntError(f"{launch.command[0]} cannot be started: {error.strerror}.", "Check the command.") from None
    try:
        return Ending(program.wait(launch.seconds), time.monotonic() - began, was_stopped=False)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        seconds = time.monotonic() - began
        _stop(program)
        return Ending(program.wait(), seconds, was_stopped=True)


def _stop(program: "subprocess.Popen[bytes]") -> None:
    """Its children too, since the command may be a shell that would leave them running."""
    family = []
    with suppress(psutil.NoSuchProcess):
        family = [parent := psutil.Process(program.pid), *parent.children(recursive=True)]
    for request in (signal.SIGTERM, signal.SIGKILL):
        for process in family:
            with suppress(psutil.Error):
                process.send_signal(request)
        with suppress(KeyboardInterrupt):  # a second Ctrl-C cuts the wait short
            _, family = psutil.wait_procs(family, GRACE)
