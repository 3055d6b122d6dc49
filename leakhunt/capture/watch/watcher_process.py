"""Starts a watcher, and talks to it."""

import os
import subprocess
import sys
from contextlib import suppress
from multiprocessing import Pipe

from leakhunt.capture.watch import watcher
from leakhunt.capture.watch.watcher.protocol import Haul, Job

# In seconds. A watcher answers in a fraction of this, unless it has been stopped.
PATIENCE = 10


class WatcherProcess:
    def __init__(self) -> None:
        """It imports from where leakhunt does, and never from the working folder."""
        self._connection, its_end = Pipe()
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        with its_end:
            self._process = subprocess.Popen(
                [sys.executable, "-m", watcher.__name__],
                stdin=its_end.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                env=environment,
                start_new_session=True,
            )

    def begin(self, job: Job) -> None:
        with suppress(ConnectionError):  # `finish` will tell
            self._connection.send(job)

    def finish(self) -> Haul | None:
        """None if it has died, or does not answer."""
        with suppress(ConnectionError, EOFError):
            self._connection.send(None)
            haul: Haul | None = self._connection.recv() if self._connection.poll(PATIENCE) else None
            return haul
        return None

    def end(self) -> int:
        """Returns its exit status."""
        self._process.kill()
        self._connection.close()
        return self._process.wait()
