"""How often the inferred line is the measured one, rule by rule.

    python benchmarks/inference.py FOLDER...      each from `leakhunt hunt --save`
    python benchmarks/inference.py --record DIR   first hunts in each leak of tests/targets/scenarios/, and saves there

The answer key is each first finding whose keeping, and not only its making, was measured at a line of the user's.
"""

import argparse
import collections
import functools
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from leakhunt.diagnose.blame import inference
from leakhunt.diagnose.blame.items import Items
from leakhunt.diagnose.blame.libraries import Libraries
from leakhunt.diagnose.blame.stack_lines import StackLines
from leakhunt.diagnose.kinds import survey
from leakhunt.diagnose.workers import seriousness
from leakhunt.heap.stacks import Act
from leakhunt.hunt.saved import diagnose_files

SCENARIOS = Path(__file__).parent.parent / "tests" / "targets" / "scenarios"
# A line that none of these gave comes from a statement that names the holder.
RULES = [
    *((inference, name) for name in ("_special_sites", "_replacing", "_through_parameters", "_through_library")),
    (Libraries, "calls_that_lead_to"),
    (Libraries, "calls_that_make_items"),
    (Items, "additions"),
]
proposed = {}


def noting(name, rule):
    @functools.wraps(rule)
    def noted(*arguments):
        sites = rule(*arguments)
        proposed.update({site.source: name for site in sites or ()})
        return sites

    return noted


def record(script, name, folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, script, name], text=True, **pipes) as target:
        target.stdout.readline()
        hunt = [sys.executable, "-m", "leakhunt", "hunt", str(target.pid), "--rounds=5", "--every=1s"]
        hunter = subprocess.Popen(
            [*hunt, "--save", folder / name], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        while hunter.poll() is None:
            print("work", file=target.stdin, flush=True)
            target.stdout.readline()
            time.sleep(0.2)
        target.kill()
    return folder / name


def judge(folder):
    """The rule and the outcome, or None where there is no answer key."""
    diagnosis = diagnose_files([folder])
    if not diagnosis.findings:
        return None
    measured, history = diagnosis.findings[0], diagnosis.histories[0]
    lines = StackLines(history.heap)
    keeping = [each.source for each in measured.stacks if each.act in (Act.ADDED, Act.REPLACED, Act.COUNTED)]
    if not any(map(lines.is_users, keeping)):
        return None
    proposed.clear()
    source = min(survey.all_findings(history), key=seriousness).source
    if not source:
        return "none", "no line"
    outcome = "right" if source in keeping else "wrong" if lines.is_users(source) else "a library's line"
    if outcome == "wrong":
        print(f"{folder.name}: inferred {source}, measured {keeping[0]}")
    return proposed.get(source, "names the holder"), outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--record", type=Path, metavar="DIR")
    options = parser.parse_args()
    if options.record:
        scripts = {script: script.read_text() for script in SCENARIOS.glob("leaking_*.py")}
        marks = set(re.findall(r"  # (\w+)\n", "".join(scripts.values())))
        leaks = [(script, name) for script, text in scripts.items() for name in marks if f"\ndef {name}(" in text]
        with ThreadPoolExecutor(3) as pool:
            options.folders += pool.map(lambda leak: record(*leak, options.record), leaks)
    for owner, name in RULES:
        setattr(owner, name, noting(name.strip("_"), getattr(owner, name)))
    outcomes = collections.Counter(filter(None, map(judge, options.folders)))
    print(f"{outcomes.total()} of {len(options.folders)} hunts have an answer key")
    for (rule, outcome), count in sorted(outcomes.items()):
        print(f"{rule:24} {outcome:18} {count}")


if __name__ == "__main__":
    main()
