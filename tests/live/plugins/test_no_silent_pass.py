"""No leak gets past a gate for the project's settings, a check that breaks, the platform, or its small size."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from installs import install
from interpreters import INTERPRETERS
from other_tools import missing, program
from test_plugin import ENVIRONMENT, LEAKY, run_pytest

import leakhunt
from leakhunt.capture.attach import take_snapshot
from leakhunt.diagnose.finding import Advice, Finding
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.kinds.figures import measured
from leakhunt.gate.measure.background import Background
from leakhunt.heap.graph.spelling import spell_path
from leakhunt.heap.snapshot import Place

# It stands for any part of the analysis that a new release of some library makes warn.
NOISY_PLUGIN = """
    import warnings
    import numpy as np

    def complain(situation=None):
        warnings.warn("This will change.", FutureWarning)
        np.float64(1) / 0

    complain()
    TYPES, CAUSES = [], [complain]
"""
STRICT_PROJECT = """
    import warnings
    import numpy as np

    kept = []
    warnings.simplefilter("error")
    np.seterr(all="raise")

    def leak():
        kept.append(bytes(50_000))
        assert warnings.filters[0][0] == "error" and np.geterr()["divide"] == "raise"
"""
MARKED = """
    import pytest

    @pytest.mark.no_leaks
    def test_marked():
        open("ran", "a").write("once")

    def test_fixture(leakhunt):
        leakhunt.assert_no_leaks(int)
"""


def run_python(folder, *words):
    return subprocess.run([sys.executable, *words], cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)


@pytest.fixture
def strict(tmp_path):
    """A project that makes errors of warnings, with a plugin for leakhunt that gives some."""
    (tmp_path / "project.py").write_text(textwrap.dedent(STRICT_PROJECT))
    (tmp_path / "noisy.py").write_text(textwrap.dedent(NOISY_PLUGIN))
    (metadata := tmp_path / "noisy-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: noisy\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[leakhunt.types]\nn = noisy:TYPES\n[leakhunt.causes]\nn = noisy:CAUSES")
    return tmp_path


@pytest.fixture
def elsewhere():
    """The start of a command whose process is told by the kernel that it is on another processor."""
    return [program("setarch"), "i686"]


def test_the_plugin_leaves_a_projects_strictness_to_its_tests(strict):
    suite = """
        import project

        def test_leaks():
            project.leak()

        def test_afterwards():
            project.leak()
            project.kept.pop()
    """
    output = run_pytest(strict, "--leakhunt", "-p", "no:asyncio", "-W", "error", test_strict=suite).stdout
    assert "1 clean, 1 failed\n" in output and "per run in project.kept[*]" in output, output


def test_check_leaves_a_projects_strictness_to_its_function(strict):
    done = run_python(strict, "-m", "leakhunt", "check", "project:leak", "--html", "report.html")
    assert (done.returncode, "per run in project.kept[*]" in done.stdout, done.stderr) == (1, True, "")


@pytest.mark.parametrize(
    ("use", "answer"),
    [
        ("leakhunt.assert_no_leaks(leak)", "LeakError: LEAK"),
        ("with leakhunt.no_leaks(): leak()", "LeakError: LEAK"),
        ("with leakhunt.no_cycles(): leak(); loop = []; loop.append(loop); del loop", "LeakError: CYCLE"),
        ("leak(); print(leakhunt.why(project.kept[0])); leak()", "project.kept[*]"),
        ("leak(); print(leakhunt.snapshot().why(bytes)); leak()", "project.kept[*]"),
    ],
)
def test_the_api_leaves_a_projects_strictness_to_its_code(strict, use, answer):
    done = run_python(strict, "-c", f"import leakhunt, project\nleak = project.leak\n{use}")
    assert answer in done.stdout + done.stderr and "AssertionError" not in done.stderr, done.stderr


def test_the_newest_numpy_has_nothing_to_warn_of_in_spelling_a_path(tmp_path):
    recent = [python for version, python in INTERPRETERS.items() if int(version.split(".")[1]) >= 13]
    python = recent[0] if recent else missing("numpy 2.6 needs a newer Python than any that was found")
    packages = install(tmp_path / "packages", "numpy>=2.6", python=python)
    leakhunt.snapshot().save(tmp_path / "saved")
    script = """
        from pathlib import Path
        from leakhunt.heap import file
        from leakhunt.heap.graph import analysis, spelling

        paths = analysis.Heap(file.load(Path("saved"))).paths
        for obj in paths.order[1:1000].tolist():
            spelling.spell_path(paths, obj), spelling.spell_edge(paths, int(paths.parent_edge[obj]))
    """
    environment = ENVIRONMENT | {"PYTHONPATH": f"{packages}{os.pathsep}{Path(leakhunt.__file__).parent.parent}"}
    subprocess.run([python, "-W", "error", "-c", textwrap.dedent(script)], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize("options", [["--leakhunt", "-n", "1"], []], ids=["flag and xdist", "marker"])
def test_a_check_that_breaks_fails_the_run(tmp_path, options):
    conftest = """
        import resource

        # No snapshot fits in a file of this size.
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

        def pytest_itemcollected(item):
            item.add_marker("no_leaks")
    """
    done = run_pytest(tmp_path, *options, "--leakhunt-junit=out.xml", conftest=conftest, test_leaky=LEAKY)
    assert (done.returncode, "1 with errors" in done.stdout) == (pytest.ExitCode.TESTS_FAILED, True), done.stdout
    assert "NOT CHECKED  the check raised OSError" in done.stdout and "mark the test leaks_ok" in done.stdout
    assert ElementTree.parse(tmp_path / "out.xml").find("testsuite").get("errors") == "1"


@pytest.mark.parametrize("options", [["--leakhunt"], ["--leakhunt", "-n", "1"], ["--leakhunt-update-baseline"]])
def test_on_another_platform_the_flag_fails_the_run(tmp_path, elsewhere, options):
    done = run_pytest(tmp_path, *options, prefix=elsewhere, test_leaky=LEAKY)
    assert (done.returncode, "on Linux x86-64" in done.stderr) == (pytest.ExitCode.USAGE_ERROR, True)


@pytest.mark.parametrize("options", [[], ["-n", "1"]], ids=["alone", "xdist"])
def test_on_another_platform_a_marker_and_the_fixture_skip_the_check(tmp_path, elsewhere, options):
    done = run_pytest(tmp_path, "-rs", *options, prefix=elsewhere, test_marked=MARKED)
    assert (done.returncode, "1 passed, 1 skipped" in done.stdout, (tmp_path / "ran").read_text()) == (0, True, "once")
    assert "NOT CHECKED  test_marked.py::test_marked: it needs 64-bit CPython on Linux x86-64" in done.stdout
    assert "leakhunt needs 64-bit CPython on Linux x86-64" in done.stdout


def test_on_another_platform_check_calls_nothing_clean(elsewhere):
    command = [*elsewhere, sys.executable, "-m", "leakhunt", "check", "os:getpid"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "on Linux x86-64" in done.stderr) == (3, True)


@pytest.mark.parametrize(
    ("loss", "repeats"), [("ctypes.CDLL(None).malloc, 1", "3"), ("ctypes.pythonapi.PyMem_Malloc, 1", "30")]
)
def test_the_smallest_block_is_a_leak_if_every_run_loses_one(tmp_path, loss, repeats):
    (tmp_path / "jobs.py").write_text(
        f"import ctypes, functools\nallocate = functools.partial({loss})\ndef lose(): allocate()"
    )
    done = run_python(tmp_path, "-m", "leakhunt", "check", "jobs:lose", "--repeats", repeats, "--json")
    findings = json.loads(done.stdout)["findings"]
    assert [(finding["kind"], finding["holder"]) for finding in findings] == [("native", "memory leaked by jobs.lose")]


def test_native_memory_that_only_the_capture_points_to_is_not_the_codes():
    history = History(take_snapshot(os.getpid()), smallest_leak=1)
    heap, blocks = history.heap, np.flatnonzero(history.heap.snapshot.place == Place.NATIVE)
    outermost = blocks[heap.snapshot.place[heap.paths.parent[blocks]] != Place.NATIVE].tolist()
    by_owner = {"fault_limit() -> local" in spell_path(heap.paths, block): block for block in outermost}
    background = Background(heap, seconds_per_run=1)
    for is_the_captures in (True, False):
        holders, figures = np.array([by_owner[is_the_captures]]), measured(history, np.zeros(1))
        finding = Finding("native", path=None, identity="c_void_p", advice=Advice("", ""), holders=holders, **figures)
        assert background.has(finding) == is_the_captures


def test_malloc_is_counted_exactly_however_its_free_chunks_lie(tmp_path):
    script = """
        import ctypes
        from leakhunt.gate.measure.counters import meter

        libc = ctypes.CDLL(None)
        libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
        meter().read()
        # Each free chunk is one size too large for the blocks that are then lost, and has no free neighbour.
        pairs = [(libc.malloc(216), libc.malloc(216)) for _ in range(500)]
        for block, _ in pairs:
            libc.free(block)
        rises = [0] * 20
        for run in range(len(rises)):
            before = meter().read()
            libc.malloc(200)
            added = meter().read().since(before)
            rises[run] = added.allocated - added.small
        print(*set(rises[1:]))
    """
    assert run_python(tmp_path, "-c", textwrap.dedent(script)).stdout.split() == ["208"]
