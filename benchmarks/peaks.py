"""How near `leakhunt peak` gets to a job's peak, and how much it slows the job, beside `memray run`.

    python benchmarks/peaks.py [--runs 3] [--gigabytes 2] [--memray PATH] [JOB...]

Each job times itself, freeing included. All but `export` allocate as fast as they can, and free at once.
"""

import argparse
import hashlib
import json
import statistics
import subprocess
import sys
import tempfile
import time


def records(gigabytes):
    """Small objects, which the collector keeps writing to. That is the worst for a clone."""
    kept = []
    for number in range(int(gigabytes * 2_200_000)):
        kept.append({"id": number, "name": f"customer {number}", "tags": [number % 7, str(number)]})


def documents(gigabytes):
    """Parses JSON, and keeps it."""
    text = json.dumps([{"id": number, "body": "lorem ipsum " * 150, "score": number / 3} for number in range(100)])
    kept = []
    for _ in range(int(gigabytes * 4700)):
        kept.append(json.loads(text))


def buffers(gigabytes):
    """Large blocks that are written once, and hashed."""
    kept = []
    for number in range(int(gigabytes * 1000)):
        kept.append(bytes([number % 256]) * 1_000_000)
        hashlib.sha256(kept[-1])


def export(gigabytes):
    """Waits for each batch of rows, as from a database, and then takes a second to write them out."""
    kept = []
    for batch in range(int(gigabytes * 250)):
        time.sleep(0.03)
        kept += [{"id": number, "text": f"{batch:4}" * 940} for number in range(1000)]
    time.sleep(1)


JOBS = {job.__name__: job for job in (export, records, documents, buffers)}


def run(prefix, job, gigabytes):
    """The job's seconds, and what was printed besides."""
    with tempfile.NamedTemporaryFile("r") as seconds:
        command = [*prefix, __file__, job, "--gigabytes", str(gigabytes), "--timed-in", seconds.name]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return float(seconds.read()), output


def compare(job, options):
    ways = {
        "plain": [sys.executable],
        "peak": [sys.executable, "-m", "leakhunt", "peak", "--json", "--", sys.executable],
    }
    with tempfile.TemporaryDirectory() as folder:
        if options.memray:
            ways["memray"] = [options.memray, "run", "-q", "-f", "-o", f"{folder}/memray.bin"]
        rounds = [{name: run(way, job, options.gigabytes) for name, way in ways.items()} for _ in range(options.runs)]
    reports = [json.loads(each["peak"][1]) for each in rounds]
    slowed = {name: [each[name][0] / each["plain"][0] - 1 for each in rounds] for name in ways if name != "plain"}
    plain = statistics.median(each["plain"][0] for each in rounds)
    print(f"{job}: {plain:.1f} s to {reports[0]['peak_rss'] / 1e9:.1f} GB", flush=True)
    for name, each in slowed.items():
        print(f"  {name} slows it by {statistics.median(each):.0%} ({min(each):.0%} to {max(each):.0%})")
    for each in reports:
        print(
            f"  {each['share_of_peak']:.0%} of the peak, {each['snapshots_taken']} snapshots:",
            each["holders"][0]["path"],
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--memray", help="the memray command, of the same release of Python")
    parser.add_argument("--timed-in", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for job in options.jobs:
        if not options.timed_in:
            compare(job, options)
            continue
        began = time.perf_counter()
        JOBS[job](options.gigabytes)
        with open(options.timed_in, "w") as file:
            print(time.perf_counter() - began, file=file)


if __name__ == "__main__":
    main()
