"""Measures the pytest plugin. docs/evidence.md has the figures.

python benchmarks/pytest_suites.py verdicts [RUNS]    tests/suites, in random order, every other run under xdist
python benchmarks/pytest_suites.py start-up           what the unused plugin adds
python benchmarks/pytest_suites.py project FOLDER ... an unpacked sdist, installed with what its tests need
"""

import argparse
import json
import re
import resource
import statistics
import subprocess
import sys
import tempfile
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
    # Merely loading it would lengthen the plain run.
    command += [] if "--memray" in options else ["-p", "no:memray"]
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


def checked_run(folder: Path, options: list[str]) -> tuple[float, str, list[ElementTree.Element]]:
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "checks.xml")
        seconds, output = run_pytest(folder, *options, "--leakhunt", f"--leakhunt-junit={report}")
        return seconds, output, ElementTree.parse(report).findall("*/testcase")


def failures_in(cases: list[ElementTree.Element]) -> frozenset[tuple[str, ...]]:
    """Each failing test, with the ids of its leaks."""
    return frozenset(
        (case.attrib["classname"], case.attrib["name"], *sorted(re.findall(r"^  id +(\w+)", each.text or "", re.M)))
        for case in cases
        for each in case.findall("failure")
    )


def project(folder: Path, options: list[str], runs: int, with_memray: bool) -> None:
    """Plain runs come between the others, so that all have the same load beside them."""
    plain, checking, failures = [run_pytest(folder, *options)[0]], [], set()
    for _ in range(runs):
        seconds, output, cases = checked_run(folder, options)
        checking.append(seconds)
        failures.add(failures_in(cases))
        plain.append(run_pytest(folder, *options)[0])
        print(f"  run: {seconds:.1f} s, plain {plain[-1]:.1f} s, {len(failures_in(cases))} failed", flush=True)
    checked = sum(case.find("skipped") is None and case.find("error") is None for case in cases)
    cost, spent = statistics.median(plain), statistics.median(checking)
    print(
        f"{folder.name}: checked {checked} of {len(cases)}; {len(failures)} set(s) of failures and ids in {runs} runs"
    )
    print(f"  CPU {spent:.1f} s against {cost:.1f} s: {spent / cost:.1f} times; the target is {4 * cost + 5:.1f} s")
    if with_memray:
        seconds, with_it = run_pytest(folder, *options, "--memray", "--hide-memray-summary")
        print(f"  pytest-memray: {seconds:.1f} s; {with_it.splitlines()[-1]}")
    print("".join(output.rpartition("= leakhunt =")[2].splitlines(keepends=True)[1:]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    repeated = commands.add_parser("verdicts")
    repeated.add_argument("runs", type=int, nargs="?", default=20)
    repeated.add_argument("--first-seed", type=int, default=1)
    commands.add_parser("start-up")
    timed = commands.add_parser("project")
    timed.add_argument("--runs", type=int, default=3)
    timed.add_argument("--memray", action="store_true", help="also time pytest-memray, which must be installed")
    timed.add_argument("folder", type=Path)
    timed.add_argument("options", nargs=argparse.REMAINDER, help="for pytest")
    arguments = parser.parse_args()
    if arguments.command == "verdicts":
        sys.exit(not verdicts(arguments.runs, arguments.first_seed))
    if arguments.command == "start-up":
        return start_up()
    project(arguments.folder, arguments.options, arguments.runs, arguments.memray)


if __name__ == "__main__":
    main()
