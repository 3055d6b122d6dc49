"""leakhunt's analysis, for `leakhunt check tests/selfcheck.py:analyse`."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

from leakhunt.capture.attach import take_snapshot
from leakhunt.diagnose.verdict import Investigation
from leakhunt.heap.snapshot import Snapshot
from leakhunt.report.findings import document

LEAKY = """
import sys
kept = []
def serve():
    kept.append(bytes(100_000))
for _ in sys.stdin:
    serve()
    print(flush=True)
"""


@cache
def snapshots() -> list[Snapshot]:
    taken = []
    with subprocess.Popen([sys.executable, "-S", "-c", LEAKY], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        for _ in range(3):
            target.stdin.write(b"\n")
            target.stdin.flush()
            target.stdout.readline()
            taken.append(take_snapshot(target.pid))
    return taken


def analyse() -> None:
    investigation = Investigation()
    for snapshot in snapshots():
        # A copy has none of what an earlier analysis cached on it.
        investigation.add(replace(snapshot))
    assert document(investigation.conclude())["findings"][0]["path"] == "__main__.kept[*]"
