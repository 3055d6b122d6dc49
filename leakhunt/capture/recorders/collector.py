"""Runs seeded random programs on a given interpreter, and reports what its collector did."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leakhunt.capture.cpython.layouts import Layout, layout_for, supported_range
from leakhunt.errors import LeakhuntError
from leakhunt.model.collector.machine import Outcome
from leakhunt.model.collector.programs import RandomProgram, graph_program, schedule_program
from leakhunt.model.collector.rules import Thresholds, rules_for

GRAPH_PROGRAMS = 12
STEPS_UNDER: dict[Thresholds | None, int] = {None: 50_000, (50, 3, 2): 15_000, (7, 1, 1): 8_000}
TIMEOUT = 120
DESCRIBE = """
import ctypes, importlib.util, json, sys
print(json.dumps([sys.version_info[:3], sys.abiflags, importlib.util.find_spec("_testcapi") is not None]))
"""


@dataclass(frozen=True)
class GraphRun:
    program: RandomProgram
    outcomes: list[Outcome]  # one for each collection that the program asked for


@dataclass(frozen=True)
class ScheduleRun:
    program: RandomProgram
    counts: list[int]  # all three, after each step
    collections: list[int]  # how many of each generation


@dataclass(frozen=True)
class CollectorRuns:
    version: tuple[int, int, int]
    graphs: list[GraphRun]
    schedules: list[ScheduleRun]


def run_programs(python: str, seed: int = 0) -> CollectorRuns:
    (major, minor, patch), abi_flags, has_legacy = _ask(python, ["-c", DESCRIBE])
    version = major, minor, patch
    if abi_flags or not (layout := layout_for(version)):
        raise LeakhuntError(
            f"{python} is CPython {major}.{minor}.{patch}{abi_flags}.",
            f"The model covers the default builds of CPython {supported_range()}.",
        )
    rules = rules_for(version)
    graphs = [graph_program(seed * GRAPH_PROGRAMS + each, rules, has_legacy) for each in range(GRAPH_PROGRAMS)]
    schedules = [schedule_program(seed, rules, thresholds, steps) for thresholds, steps in STEPS_UNDER.items()]
    request = {
        "has_legacy": has_legacy,
        "count_offsets": generation_offsets(layout, "generation_count"),
        "threshold_offset": generation_offsets(layout, "generation_threshold")[0],
        "graphs": list(map(vars, graphs)),
        "schedules": list(map(vars, schedules)),
    }
    answer = _ask(python, [str(Path(__file__).with_name("collector_machine.py"))], json.dumps(request))
    return CollectorRuns(
        version,
        [GraphRun(*pair) for pair in zip(graphs, answer["graphs"], strict=True)],
        [ScheduleRun(program, **real) for program, real in zip(schedules, answer["schedules"], strict=True)],
    )


def generation_offsets(layout: Layout, field: str | None = None) -> list[int]:
    """Where each generation, or that field of it, lies in the interpreter's state."""
    first = layout["interpreter_gc"] + layout["gc_generations"] + (layout[field] if field else 0)
    return [first + generation * layout["sizeof_generation"] for generation in range(3)]


def _ask(python: str, arguments: list[str], request: str = "") -> Any:
    remedy = "Give the path of an unpatched CPython that has the ctypes module."
    try:
        done = subprocess.run(
            [python, "-I", "-S", *arguments], input=request, capture_output=True, text=True, timeout=TIMEOUT, check=True
        )
        return json.loads(done.stdout)
    except subprocess.CalledProcessError as error:
        reason = error.stderr.strip().rpartition("\n")[2] or f"status {error.returncode}"
        raise LeakhuntError(f"{python} failed to run the collector's checks: {reason}.", remedy) from None
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise LeakhuntError(f"{python} failed to run the collector's checks: {error}.", remedy) from None
