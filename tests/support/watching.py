"""Watches a process as a hunt does, but for as long as it takes on a busy machine."""

import time

from leakhunt.capture.attach import take_snapshot
from leakhunt.capture.linux import procfs
from leakhunt.capture.watch.watchpoints import Watchpoints
from leakhunt.diagnose.verdict import Investigation, unchecked_findings
from leakhunt.hunt.origins import with_origins
from leakhunt.hunt.watching import Watching, suspect_of

PATIENCE_SECONDS = 60
SECONDS_A_ROUND = 1.5


def is_traced(pid):
    return procfs.status(pid)["TracerPid"] != "0"


def suspects_in(pid):
    """What to start watching with: a heap, and its first finding as a suspect."""
    investigation = Investigation()
    while len((history := investigation.add(take_snapshot(pid))).censuses) < 3 or not unchecked_findings(history):
        time.sleep(0.2)
    return history.heap, [suspect_of(history, unchecked_findings(history)[0])]


def measure(pid, leaks=1, hits=5):
    """The findings, once there are that many which each have so many hits."""
    investigation, deadline = Investigation(), time.monotonic() + PATIENCE_SECONDS

    def has_enough(finding):
        return bool(finding.stacks) and finding.stacks[0].out_of >= hits

    with Watchpoints() as watchpoints:
        watching = Watching(watchpoints, is_ignored=has_enough)
        while True:
            watchpoints.stop(pid)
            assert not (trouble := watchpoints.refusals | watchpoints.setbacks), trouble
            watchpoints.fill_in(snapshot := take_snapshot(pid))
            history = investigation.add(snapshot)
            if len(history.censuses) >= 3:
                measured = list(filter(has_enough, unchecked_findings(history)))
                if len(measured) >= leaks or time.monotonic() > deadline:
                    return with_origins(investigation.conclude()).findings
                watching.resume([history])
            time.sleep(SECONDS_A_ROUND if watchpoints.watched else SECONDS_A_ROUND / 5)
