"""Runs an unedited program under several settings of malloc, and measures each run."""

import ast
import ctypes.util
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from leakhunt.capture.arch import require_platform
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.launching import LaunchedProgram
from leakhunt.capture.recorders.collector_run import Launch
from leakhunt.capture.walker.regions import ALLOCATORS
from leakhunt.errors import LeakhuntError
from leakhunt.tune.malloc.probe_site import TUNING_VARIABLES

DEFAULTS, OWN = "glibc defaults", "your environment"
JEMALLOC = "libjemalloc.so.2"
GLIBC = r"libc[.-]"
SAMPLE_SECONDS = 0.1
PROBE = Path(__file__).with_name("probe_site.py")


@dataclass(frozen=True)
class Reading:
    """One Python process."""

    malloc: str | None  # the name of the file that provides it
    variables: dict[str, str]  # those that tune malloc, as the process found them
    peak_rss: int
    final_rss: int
    is_at_exit: bool  # otherwise it was last read while it ran


@dataclass(frozen=True)
class Run:
    largest: Reading
    processes: int
    seconds: float
    status: int | None  # None if it was stopped


@dataclass
class MallocSetting:
    """A setting, and the runs under it."""

    name: str
    changes: Mapping[str, str]  # to the user's environment; an empty value removes the variable
    malloc: str = GLIBC  # a pattern for the name of the file that must provide it
    runs: list[Run] = field(default_factory=list)
    left_out: str | None = None  # why

    @property
    def environment(self) -> dict[str, str]:
        return {name: value for name, value in {**os.environ, **self.changes}.items() if self.changes.get(name) != ""}


def plan() -> list[MallocSetting]:
    """The first is how the program runs today."""
    require_platform()
    removals = _back_to_defaults()
    preloaded = removals.get("LD_PRELOAD", os.environ.get("LD_PRELOAD"))
    jemalloc = _find_jemalloc()
    missing = "It is not installed. On Debian and Ubuntu: apt-get install libjemalloc2"
    return [
        *([MallocSetting(OWN, {}, malloc=".")] if removals else []),
        MallocSetting(DEFAULTS, removals),
        MallocSetting("2 arenas", removals | {"MALLOC_ARENA_MAX": "2"}),
        MallocSetting("mmap from 64 KiB", removals | {"MALLOC_MMAP_THRESHOLD_": "65536"}),
        MallocSetting(
            "jemalloc",
            removals | {"LD_PRELOAD": ":".join(filter(None, [jemalloc, preloaded]))},
            malloc="libjemalloc",
            left_out=None if jemalloc else missing,
        ),
    ]


def _back_to_defaults() -> dict[str, str]:
    """The changes that take the user's settings of malloc out of the environment, and nothing else."""
    changes = {name: "" for name in os.environ if name.startswith("MALLOC_")}
    for name, pattern in (("GLIBC_TUNABLES", r"glibc\.malloc\."), ("LD_PRELOAD", "|".join(ALLOCATORS))):
        entries = re.findall(r"[^:\s]+", os.environ.get(name, ""))
        kept = [entry for entry in entries if not re.search(pattern, os.path.basename(entry))]
        if kept != entries:
            changes[name] = ":".join(kept)
    return changes


def _find_jemalloc() -> str | None:
    """A bare name if the loader's cache has it, which also holds on other machines."""
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), f"{sys.base_prefix}/lib", "/usr/local/lib"]
    paths = (Path(folder, JEMALLOC).absolute() for folder in folders if folder)
    return ctypes.util.find_library("jemalloc") or next((str(path) for path in paths if path.exists()), None)


def run_settings(
    launch: Launch, settings: Sequence[MallocSetting], repeats: int, announce: Callable[[MallocSetting], None]
) -> bool:
    """Adds runs to the settings in turns, so that a drift of the machine falls on all. False if it was interrupted."""
    # The program has a session of its own, so these reach only leakhunt, which must live to stop it.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        for _ in range(repeats):
            for setting in settings:
                if not setting.left_out:
                    announce(setting)
                    _add_run(setting, _measure(launch, setting))
    except KeyboardInterrupt:
        if not any(setting.runs for setting in settings):
            raise LeakhuntError(
                "Interrupted before the first run ended.", "If the program never ends, give --for."
            ) from None
        return False
    return True


def _add_run(setting: MallocSetting, run: Run) -> None:
    """Only if the setting really held in the process that was measured."""
    malloc, found = run.largest.malloc, run.largest.variables
    given = {name: value for name, value in setting.environment.items() if name.startswith(TUNING_VARIABLES)}
    if changed := {name for name, _ in given.items() ^ found.items()}:
        raise LeakhuntError(
            f"The command itself changes {', '.join(sorted(changed))}, so the settings cannot be compared.",
            "Take that out of the command. Set in leakhunt's environment, it gets a row of its own.",
        )
    if malloc is None:
        raise LeakhuntError("This Python has no ctypes, which tells whose malloc it uses.", "Use a build that has it.")
    if re.match(setting.malloc, malloc):
        setting.runs.append(run)
    elif setting.malloc == GLIBC:
        raise LeakhuntError(
            f"The program's malloc comes from {malloc}, so glibc's settings would do nothing.",
            "Use a Python built on glibc, and take other allocators out of the command and /etc/ld.so.preload.",
        )
    else:
        setting.left_out = f"The preload did not take effect: malloc came from {malloc}."


def _measure(launch: Launch, setting: MallocSetting) -> Run:
    with tempfile.TemporaryDirectory(prefix="leakhunt-") as directory:
        shutil.copyfile(PROBE, Path(directory, "sitecustomize.py"))
        (notes := Path(directory, "notes")).touch()
        if launch.seconds:
            Path(directory, "is_stopped").touch()
        path = os.pathsep.join(filter(None, [directory, os.environ.get("PYTHONPATH")]))
        began = time.monotonic()
        with _running(launch, setting.environment | {"PYTHONPATH": path}) as (process, program):
            samples = _watch(process, program, began + (launch.seconds or float("inf")))
            # Taken before the stop, since what a program does on SIGTERM is not its work.
            seconds, status, readings = time.monotonic() - began, process.returncode, _readings(notes, samples)
    if status:
        raise LeakhuntError(
            f"The program {program.describe_end()} under the setting '{setting.name}'.",
            "tune needs a command that succeeds each time that it is run, with no standard input.",
        )
    if not readings:
        raise LeakhuntError(
            f"{launch.command[0]} started no Python that leakhunt could measure.",
            "It must keep PYTHONPATH, run Python without -E, -I or -S, and wait for it. --for must let it start.",
        )
    return Run(max(readings, key=lambda reading: reading.peak_rss), len(readings), seconds, status)


@contextmanager
def _running(
    launch: Launch, environment: dict[str, str]
) -> Iterator[tuple["subprocess.Popen[bytes]", LaunchedProgram]]:
    output = sys.stderr if launch.output_to_stderr else None
    try:
        # Input could be read only once, which would give the first run other work than the rest.
        process = subprocess.Popen(
            launch.command, env=environment, stdin=subprocess.DEVNULL, stdout=output, start_new_session=True
        )
    except OSError as error:
        raise LeakhuntError(f"Cannot start {launch.command[0]}: {error.strerror}.", "Check the command.") from None
    program = LaunchedProgram(process)
    try:
        yield process, program
    finally:
        try:
            program.stop()
        finally:
            # For orphans that no sample saw, and for a stop that Ctrl-C cut short.
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            for member in program.family.members():
                with suppress(psutil.Error):
                    member.kill()


def _watch(process: "subprocess.Popen[bytes]", program: LaunchedProgram, deadline: float) -> dict[int, tuple[int, int]]:
    """Waits for the end or the deadline. Returns the last peak and RSS that were seen of each process."""
    # Popen.wait with a timeout polls, which would add up to 50 ms to the time.
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    samples = {}
    while waiter.is_alive() and (left := deadline - time.monotonic()) > 0:
        waiter.join(min(left, SAMPLE_SECONDS))
        for pid in program.family.running():
            with suppress(OSError):
                if "VmRSS" in (status := procfs.status(pid)):
                    # Unlike ru_maxrss, VmHWM starts afresh at exec, and so holds nothing of leakhunt's.
                    samples[pid] = procfs.size_in(status, "VmHWM"), procfs.size_in(status, "VmRSS")
    return samples


def _readings(notes: Path, samples: dict[int, tuple[int, int]]) -> list[Reading]:
    """A process's own reading at exit comes first, because a sample may fall in the interpreter's teardown."""
    readings = {}
    for pid, malloc, variables, *sizes, is_at_exit in map(ast.literal_eval, notes.read_text().split("\n")[:-1]):
        peak, rss = sizes if is_at_exit else samples.get(pid, sizes)
        readings[pid] = Reading(malloc, variables, peak, rss, is_at_exit)
    return list(readings.values())
