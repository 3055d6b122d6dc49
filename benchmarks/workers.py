"""What a default hunt of a master and eight workers costs: Wagtail, a Django site, healthy and with a planted leak.

python benchmarks/workers.py [--warm SECONDS] [--seed N]
"""

import argparse
import json
import resource
import signal
import subprocess
import sys
import time

import psutil
from services import pause, prepare, under_load

WORKERS = 8


def cpu_of_children():
    """Of those that have ended: leakhunt, with its copies and watchers."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(master):
    before, began = cpu_of_children(), time.monotonic()
    command = [sys.executable, "-m", "leakhunt", "hunt", str(master.pid), "--json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    cpu, seconds = cpu_of_children() - before, time.monotonic() - began
    root = psutil.Process(master.pid)
    rss = sum(each.memory_info().rss for each in (root, *root.children()))
    first = next((f"{each['path']}, line {each['source_basis']}" for each in report["findings"]), "")
    print(
        f"{cpu / seconds:.0%} of a core: {cpu:.1f} CPU seconds in {seconds:.0f} s, for {len(report['snapshots'])}"
        f" snapshots of {rss / 1e6:,.0f} MB in all. {report['verdict']} {first}",
        *(report["notes"] if report["verdict"] == "inconclusive" else ()),
        sep="\n  ",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--warm", type=float, default=120, metavar="SECONDS", help="of load before each hunt")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    prepare()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the service is ended too
    for planted in (False, True):
        with under_load("wagtail", planted, options.seed, WORKERS) as (master, _):
            pause(options.warm)
            measure(master)


if __name__ == "__main__":
    main()
