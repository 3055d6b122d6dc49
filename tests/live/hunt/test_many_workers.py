"""What a hunt of a master and its forked workers costs."""

import json
import subprocess
import sys

from harness import TARGETS, leakhunt, leakhunt_json

from leakhunt.hunt.pacing import RESTING

PRELOADED = TARGETS / "preloaded_workers.py"
# The peak in `getrusage` would be at least that of the process which started this one.
WITH_PEAK = """if True:
    import atexit, os, sys
    from leakhunt.capture.linux import procfs
    from leakhunt.cli import main
    atexit.register(lambda: print(procfs.size_in(procfs.status(os.getpid()), "VmHWM"), file=sys.__stderr__))
    main()
"""


def test_what_workers_share_is_not_held_once_for_each(start):
    master = start(sys.executable, PRELOADED, 300_000, 6)
    together = leakhunt_json("memory", master.pid)["rss"]
    command = [sys.executable, "-c", WITH_PEAK, "hunt", str(master.pid), "--rounds=3", "--every=1s", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["path"], len(finding["pids"])) == ("__main__.kept[*]", 6)
    assert int(done.stderr.split()[-1]) < 1.5 * together + 100e6


def test_a_default_hunt_of_many_workers_rests_and_finds_the_leak(start):
    done = leakhunt("hunt", start(sys.executable, PRELOADED, 0, 3).pid, "--json", status=1)
    assert RESTING in done.stderr
    assert [each["path"] for each in json.loads(done.stdout)["findings"]] == ["__main__.kept[*]"]
