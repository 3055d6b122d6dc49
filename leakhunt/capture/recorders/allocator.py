"""Starts an interpreter on the built-in workload, and records every call to its pymalloc."""

import os
import re
import subprocess
import tempfile
from array import array
from pathlib import Path

from leakhunt.capture.arch import PROCESSOR_NAMES
from leakhunt.errors import LeakhuntError
from leakhunt.model.pymalloc import AllocatorTrace, geometry_for, parse_debugmallocstats

LIBRARY = Path(__file__).with_name("_allocator.abi3.so")
WORKLOAD = Path(__file__).with_name("allocator_workload.py")
MAX_CALLS = 5_000_000
CALL_LIMIT = 7_000_000  # 32 bytes each: the recorder stops here. The margin lets the last phase finish.
PROBE_SECONDS, RECORDING_SECONDS = 30, 120
# Runs on any Python, however old, so that the refusal can name it.
PROBE = """
import sys
sys.path = [entry for entry in sys.path if entry]  # not the current directory
import platform
release = platform.python_version()
print(":".join(["python", platform.python_implementation(), release, getattr(sys, "abiflags", ""), sys.executable]))
"""
PROBED = re.compile(r"^python:(\w+):(\d+\.\d+\.\d+)[^:]*:(\w*):(.+)$", re.MULTILINE)
UNSUPPORTED_ABI_FLAGS = {"t": "a free-threaded", "d": "a debug"}


def record(python: str | Path, seed: int = 0, calls: int = 1_000_000) -> AllocatorTrace:
    """Records at least `calls` calls: the workload ends with the phase in which it reaches that many."""
    if not 0 < calls <= MAX_CALLS:
        raise LeakhuntError(f"Cannot record {calls:,} allocator calls.", f"Ask for 1 to {MAX_CALLS:,}.")
    if not LIBRARY.exists():
        raise LeakhuntError("This leakhunt was built without its recorder.", f"Install it on {PROCESSOR_NAMES} Linux.")
    executable, version = _identify(python)
    with tempfile.TemporaryFile() as output, LIBRARY.open("rb") as library:
        # By descriptor, because LD_PRELOAD cannot spell a path that has a space or a colon in it.
        preload = f"/proc/self/fd/{library.fileno()} {os.environ.get('LD_PRELOAD', '')}"
        done = _run(
            [executable, "-I", "-S", "-B", str(WORKLOAD), str(seed), str(calls)],  # -I: PYTHONMALLOC has no effect
            RECORDING_SECONDS,
            environment={
                "LD_PRELOAD": preload,
                "LEAKHUNT_TRACE_FD": str(output.fileno()),
                "LEAKHUNT_CALL_LIMIT": str(CALL_LIMIT),
            },
            descriptors=(output.fileno(), library.fileno()),
        )
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
            raise LeakhuntError(
                f"Recording {python} failed: {reason}.",
                "It needs a dynamically linked 64-bit CPython that has ctypes, and room in the temporary directory.",
            )
        output.seek(0)
        return AllocatorTrace(version, array("Q", output.read()), parse_debugmallocstats(done.stderr))


def _identify(python: str | Path) -> tuple[str, tuple[int, ...]]:
    """The real executable, since `python` may be a wrapper script, and its release. Refuses what has no model."""
    probed = PROBED.search(_run([str(python), "-E", "-S", "-B", "-c", PROBE], PROBE_SECONDS).stdout)
    if not probed or probed[1] != "CPython":
        raise LeakhuntError(f"{python} is not CPython.", "Give the path of a CPython executable.")
    _, release, abi_flags, executable = probed.groups()
    version = tuple(map(int, release.split(".")))
    geometry_for(version)
    for flag, build in UNSUPPORTED_ABI_FLAGS.items():
        if flag in abi_flags:
            raise LeakhuntError(f"{python} is {build} build of CPython {release}.", "Use a default build.")
    return executable, version


def _run(
    command: list[str], seconds: int, environment: dict[str, str] | None = None, descriptors: tuple[int, ...] = ()
) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="surrogateescape",
            env=os.environ | (environment or {}),
            pass_fds=descriptors,
            timeout=seconds,
        )
    except OSError as error:
        raise LeakhuntError(
            f"Cannot run {command[0]}: {error.strerror}.", "Give the path of a CPython executable."
        ) from error
    except subprocess.TimeoutExpired as error:
        raise LeakhuntError(
            f"{command[0]} did not finish in {seconds} s.", "Check that it starts as a Python interpreter."
        ) from error
