"""Watches a process as a hunt does, but for as long as it takes on a busy machine."""

import time

from leakhunt.capture.attach import take_snapshot
from leakhunt.capture.watch.watchpoints import Watchpoints
from leakhunt.diagnose.verdict import Investigation, unchecked_findings
from leakhunt.hunt.origins import with_origins
from leakhunt.hunt.watching import Watching

PATIENCE_SECONDS = 60
SECONDS_A_ROUND = 1.5


def measure(pid, leaks=1, hits=5):
    """The findings, once there are that many which each have so many hits."""
    investigation, deadline = Investigation(), time.monotonic() + PATIENCE_SECONDS
    with Watchpoints() as watchpoints:
        watching = Watching(watchpoints, investigation.is_ignored)
        while True:
            watchpoints.stop(pid)
            assert not (watchpoints.refusals or watchpoints.setbacks)
            watchpoints.fill_in(snapshot := take_snapshot(pid))
            history = investigation.add(snapshot)
            if len(history.censuses) >= 3:
                measured = [
                    each for each in unchecked_findings(history) if each.stacks and each.stacks[0].out_of >= hits
                ]
                if len(measured) >= leaks or time.monotonic() > deadline:
                    return with_origins(investigation.conclude()).findings
                watching.resume([history])
            time.sleep(SECONDS_A_ROUND if watchpoints.watched else SECONDS_A_ROUND / 5)
