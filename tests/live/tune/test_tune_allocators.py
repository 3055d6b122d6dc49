"""`leakhunt tune --allocators` on real programs. Only sizes are asserted, never timings."""

import ctypes.util
import json
import os
import shlex
import signal
import subprocess
import sys

import pytest
from harness import LEAKHUNT, TARGETS, leakhunt

from leakhunt.capture.linux import procfs
from leakhunt.capture.recorders.collector_run import Launch
from leakhunt.tune.malloc.advice import Figure, SettingSummary, recommend
from leakhunt.tune.malloc.runs import MallocSetting, plan, run_settings

MB = 1_000_000
FRAGMENTING = [sys.executable, str(TARGETS / "tune_fragmenting.py")]
IN_SHELL = shlex.join(FRAGMENTING)


def compare(*words, repeats=1, **variables):
    """The document, and what the program said of itself in each run."""
    done = leakhunt("tune", "--allocators", "--json", "--repeats", repeats, *words, env=os.environ | variables)
    return json.loads(done.stdout), [json.loads(line) for line in done.stderr.splitlines() if line.startswith("{")]


def assert_sizes_are_the_programs_own(document, own):
    rows = document["settings"]
    for position, row in enumerate(rows):
        runs = own[position :: len(rows)]
        assert row["peak_rss"]["runs"] == pytest.approx([run["VmHWM"] for run in runs], abs=2 * MB)
        if row["malloc"].startswith("libc"):  # jemalloc gives pages back as time passes
            assert row["final_rss"]["runs"] == pytest.approx([run["VmRSS"] for run in runs], abs=2 * MB)


def run_once(*command, seconds=None):
    trial = plan()[0]
    run_settings(Launch(command, seconds), [trial], 1, lambda _: None)
    return trial.runs[0]


@pytest.fixture(autouse=True)
def keep_signal_handlers():
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def jemalloc():
    if not (name := ctypes.util.find_library("jemalloc")):
        (pytest.fail if os.environ.get("LEAKHUNT_TEST_ALL") == "1" else pytest.skip)("libjemalloc2 is not installed")
    return name


def test_the_recommended_line_saves_what_was_measured():
    document, own = compare(*FRAGMENTING, repeats=2)
    assert_sizes_are_the_programs_own(document, own)
    best = document["recommended"]
    assert best["line"] == "export MALLOC_MMAP_THRESHOLD_=65536"
    assert best["change"]["final_rss"] < -60 * MB
    pasted = json.loads(subprocess.check_output(f"{best['line']}; {IN_SHELL}", shell=True))
    assert pasted["VmRSS"] - own[0]["VmRSS"] == pytest.approx(best["change"]["final_rss"], abs=2 * MB)


def test_a_program_that_gains_nothing_is_told_so():
    done = leakhunt("tune", "--allocators", "--repeats", 2, sys.executable, "-c", "print('hello')")
    assert "Change nothing" in done.stdout
    assert f"will run {done.stdout.count('hello')} times" in done.stderr


def test_the_peak_holds_nothing_of_the_parent(python):
    ballast = b"x" * (60 * MB)
    run = run_once(python, "-c", "pass")
    assert 3 * MB < run.largest.peak_rss < len(ballast) / 2
    assert run.largest.is_at_exit


@pytest.mark.parametrize("command", [f"{IN_SHELL}; true", f"{IN_SHELL} pool"], ids=["launcher", "worker"])
def test_the_process_that_does_the_work_is_measured(command, capfd):
    largest = run_once("sh", "-c", command).largest
    own = json.loads(capfd.readouterr().out)
    assert (largest.peak_rss, largest.final_rss) == pytest.approx((own["VmHWM"], own["VmRSS"]), abs=2 * MB)


def test_a_program_that_never_ends_is_read_and_stopped(capfd):
    run = run_once("sh", "-c", f"{IN_SHELL} forever; true", seconds=2)
    own = json.loads(capfd.readouterr().out)
    assert run.largest.final_rss == pytest.approx(own["VmRSS"], abs=2 * MB)
    assert not procfs.is_running(own["pid"])


def test_the_programs_own_sitecustomize_runs(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("mark = 1")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert run_once(sys.executable, "-c", "import sitecustomize; sitecustomize.mark").status == 0


def test_the_users_settings_get_their_own_row():
    settings = {"MALLOC_TOP_PAD_": "4096", "GLIBC_TUNABLES": "glibc.malloc.mmap_threshold=32768"}
    document, own = compare(*FRAGMENTING, **settings)
    yours, defaults = document["settings"][:2]
    assert (yours["name"], defaults["name"]) == ("your environment", "glibc defaults")
    assert [run["variables"] for run in own[:2]] == [settings, {}]
    assert defaults["final_rss"]["median"] > yours["final_rss"]["median"] + 60 * MB
    assert "MALLOC_TOP_PAD_" in document["notes"][-1]


def test_jemalloc_is_only_in_its_rows_and_other_preloads_are_in_all(jemalloc):
    document, own = compare(*FRAGMENTING, LD_PRELOAD=f"libresolv.so.2 {jemalloc}")
    assert_sizes_are_the_programs_own(document, own)
    expected = [True, False, False, False, True]
    assert [jemalloc in run["libraries"] for run in own] == expected
    assert [row["malloc"] == jemalloc for row in document["settings"]] == expected
    assert all(any(name.startswith("libresolv") for name in run["libraries"]) for run in own)


def test_a_preload_that_does_not_take_effect_is_left_out(jemalloc):
    document, _ = compare("env", "-u", "LD_PRELOAD", sys.executable, "-c", "pass")
    assert "jemalloc" not in [row["name"] for row in document["settings"]]
    assert "did not take effect" in document["notes"][0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_reports_the_runs_so_far(number, tmp_path):
    script = f"if [ -e ran ]; then {IN_SHELL} forever; else touch ran; {IN_SHELL}; fi; true"
    command = [*LEAKHUNT, "tune", "--allocators", "--json", "sh", "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as tune:
        own = (json.loads(line) for line in tune.stderr if line.startswith("{"))
        _, second = next(own), next(own)
        tune.send_signal(number)
        document = json.loads(tune.communicate(timeout=60)[0])
    assert [len(row["peak_rss"]["runs"]) for row in document["settings"]] == [1]
    assert (document["complete"], document["recommended"]) == (False, None)
    assert not procfs.is_running(second["pid"])


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--allocators", sys.executable, "-c", "exit(7)"], 3, "status 7 under the setting 'glibc defaults'"),
        (["--allocators", sys.executable, "-I", "-c", "pass"], 3, "started no Python"),
        (["--allocators", "env", "MALLOC_ARENA_MAX=1", *FRAGMENTING], 3, "itself changes MALLOC_ARENA_MAX"),
        (["--allocators", "--max-pause", "5ms", "true"], 2, "--max-pause does not apply"),
        (["--allocators", "--limit", "2000000", "true"], 2, "--limit does not apply"),
        (["--repeats", "3", "true"], 2, "--repeats does not apply"),
    ],
)
def test_refusals(words, status, message):
    assert message in leakhunt("tune", *words, status=status).stderr


@pytest.mark.parametrize(
    ("peaks", "finals", "is_recommended"),
    [
        ([200, 201], [80, 82], True),
        ([200, 201], [70, 110], False),  # within the spread
        ([200, 201], [50], False),  # no spread
        ([197, 197], [100, 104], False),  # too little
        ([206, 207], [20, 22], True),  # raises the peak, but by little
        ([250, 251], [20, 22], False),  # raises the peak
    ],
)
def test_only_a_clear_saving_is_recommended(peaks, finals, is_recommended):
    def row(*sizes):
        return SettingSummary(
            MallocSetting("", {}), *(Figure([size * MB for size in each]) for each in sizes), Figure([1, 1])
        )

    assert bool(recommend([row([200, 201], [100, 104]), row(peaks, finals)])) == is_recommended
