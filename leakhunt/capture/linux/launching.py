"""A program that leakhunt starts, and therefore also stops."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from leakhunt.capture.arch import require_platform
from leakhunt.capture.linux import ptrace
from leakhunt.capture.linux.processes import Family
from leakhunt.errors import LeakhuntError

TRACED_FRAMES = 10
GRACE_SECONDS = 10
SITE = Path(__file__).with_name("site")


class LaunchedProgram:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._process = process
        self.family = Family(process.pid)

    def describe_end(self) -> str:
        status = self._process.wait()
        return f"ended with status {status}" if status >= 0 else f"was ended by signal {-status}"

    def wait_for_end(self) -> None:
        with suppress(KeyboardInterrupt):
            self._process.wait()

    def stop(self) -> None:
        """The program gets the first chance, as a server stops its own workers best."""
        members = self.family.members()
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            self._process.wait(GRACE_SECONDS)
        for number in (signal.SIGTERM, signal.SIGKILL):
            for member in members:
                with suppress(psutil.Error):
                    member.send_signal(number)
            self.family.wait(GRACE_SECONDS / 2)
        self._process.wait()


@contextmanager
def started(command: list[str], *, output_to_stderr: bool, trace: bool) -> Iterator[LaunchedProgram]:
    require_platform()
    environment = os.environ | ({"PYTHONTRACEMALLOC": str(TRACED_FRAMES)} if trace else {})
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(SITE), os.environ.get("PYTHONPATH")]))
    if not ptrace.is_available():
        environment["LEAKHUNT_LISTEN"] = "1"
    try:
        program = LaunchedProgram(
            subprocess.Popen(command, stdout=sys.stderr if output_to_stderr else None, env=environment)
        )
    except OSError as error:
        raise LeakhuntError(f"Cannot start {command[0]}: {error.strerror}.", "Check that it runs by itself.") from error
    # Without this, `timeout` or a cancelled CI job would end leakhunt and leave the program running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield program
    finally:
        program.stop()
