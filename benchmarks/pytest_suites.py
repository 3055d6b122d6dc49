"""Measures the pytest plugin. docs/evidence.md has the figures.

python benchmarks/pytest_suites.py verdicts [RUNS]    tests/suites, in random order, every other run under xdist
python benchmarks/pytest_suites.py start-up           what the unused plugin adds
python benchmarks/pytest_suites.py projects FOLDER... unpacked sdists, installed with what their tests need
"""

import argparse
import json
import re
import resource
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

SUITES = Path(__file__).parent.parent / "tests" / "suites"
START_UPS = 21


def run_pytest(folder: Path, *options: str) -> tuple[float, str]:
    """Its CPU seconds, with its children's, and its output."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace").stdout
    return used() - before, output


def verdicts(runs: int, first_seed: int) -> bool:
    perfect = 0
    for seed in range(first_seed, first_seed + runs):
        shuffled = [f"--random-order-seed={seed}", "--random-order-bucket=global"]
        workers = ["-n", "2"] if seed % 2 else []
        _, output = run_pytest(SUITES, "--leakhunt", "-p", "verdicts", *shuffled, *workers)
        found = json.loads(output.partition("\nverdicts: ")[2].splitlines()[0])
        perfect += found["right"] > 0 and not found["wrong"]
        print(f"seed {seed}{' xdist' if workers else ''}: {found}", flush=True)
    print(f"Every verdict was right in {perfect} of {runs} runs.")
    return perfect == runs


def start_up() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "test_nothing.py").write_text("def test_nothing(): pass")
        pairs = [(run_pytest(folder)[0], run_pytest(folder, "-p", "no:leakhunt")[0]) for _ in range(START_UPS)]
    added = statistics.median(installed - absent for installed, absent in pairs)
    print(f"The plugin adds {added * 1e3:.1f} ms to {statistics.median(pair[1] for pair in pairs) * 1e3:.0f} ms.")


def project(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "checks.xml")
        before, plain = run_pytest(folder)
        checking, output = run_pytest(folder, "--leakhunt", f"--leakhunt-junit={report}")
        after, _ = run_pytest(folder)
        cases = ElementTree.parse(report).findall("*/testcase")
    checked = sum(case.find("skipped") is None for case in cases)
    failures = (failure.attrib["message"] for case in cases for failure in case.findall("failure"))
    holders = Counter(re.sub(".* per run in ", "", message) for message in failures)
    cost = (before + after) / 2
    print(f"{folder.name}\n  plain: {plain.splitlines()[-1]}\n  --leakhunt: {output.splitlines()[-1]}")
    print(
        f"  checked {checked} of {len(cases)}; CPU {checking:.1f} s against {cost:.1f} s, {checking / cost:.1f} times"
    )
    for line in (
        *(f"{count} x {holder}" for holder, count in holders.most_common()),
        *re.findall("NOT CHECKED.*", output),
    ):
        print(f"  {line}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    repeated = commands.add_parser("verdicts")
    repeated.add_argument("runs", type=int, nargs="?", default=20)
    repeated.add_argument("--first-seed", type=int, default=1)
    commands.add_parser("start-up")
    commands.add_parser("projects").add_argument("folders", type=Path, nargs="+")
    arguments = parser.parse_args()
    if arguments.command == "verdicts":
        sys.exit(not verdicts(arguments.runs, arguments.first_seed))
    if arguments.command == "start-up":
        return start_up()
    for folder in arguments.folders:
        project(folder)


if __name__ == "__main__":
    main()
