"""`leakhunt tune` on real programs. Only counts and sizes are asserted, never timings."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest
from harness import LEAKHUNT, PROJECT, TARGETS
from interpreters import version_of

from leakhunt.capture.recorders.collector_run import Launch, record, try_setting
from leakhunt.errors import LeakhuntError
from leakhunt.model.collector.rules import rules_for
from leakhunt.tune.collector.advice import Pauses, Prediction, Predictor, Setting, advise, recommend

WORKLOADS = str(TARGETS / "tune_workloads.py")
TUNE = [*LEAKHUNT, "tune"]
LIMIT = 2_000_000


def generational(python):
    if rules_for(version_of(python)).incremental:
        pytest.skip("tune refuses the incremental collector")
    return python


@pytest.fixture(scope="module")
def here():
    return generational(sys.executable)


def tune(*words, **options):
    return subprocess.run([*TUNE, *words], capture_output=True, text=True, timeout=120, **options)


def document_of(*words, **options):
    done = tune("--json", *words, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


@pytest.mark.parametrize("workload", ["service", "documents", "compiler", "tasks"])
def test_collections_are_predicted_within_5_percent(python, workload):
    launch = Launch([generational(python), WORKLOADS, workload])
    predictor = Predictor(record(launch, LIMIT))
    for setting in (Setting((400, 5, 5)), Setting((1500, 3, 3), freeze=True)):
        prediction = predictor.predict(setting)
        real = prediction.measured_in(try_setting(launch, setting.thresholds, prediction.freeze_after)).collections
        assert sum(real) > 30
        assert sum(prediction.pauses.collections) == pytest.approx(sum(real), rel=0.05)


def test_peak_garbage_is_near_what_the_program_counts_itself(here, capfd):
    launch = Launch([here, WORKLOADS, "service"])
    predictor = Predictor(record(launch, LIMIT))
    for thresholds in ((700, 10, 10), (5000, 10, 10), (0, 10, 10)):
        try_setting(launch, thresholds)
        most = int(re.findall(r"in memory: (\d+)", capfd.readouterr().out)[-1])
        assert predictor.predict(Setting(thresholds)).peak_garbage == pytest.approx((most - 300) * 10_400, rel=0.3)


def test_recording_survives_deep_nesting_forks_and_finalizers(python, capfd):
    program = """if True:
        import gc, os, threading, tracemalloc
        chain = None
        for _ in range(30_000):
            chain = [({0: chain},)]
        del chain
        class Busy(list):
            def __del__(self):
                self.copies = [[] for _ in range(50)]
        def churn():
            for _ in range(1000):
                cycle = Busy()
                cycle.append(cycle)
        threads = [threading.Thread(target=churn) for _ in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        if not (child := os.fork()):
            kept = [[] for _ in range(500_000)]
            os._exit(7)
        tracemalloc.start(), churn(), gc.collect(), tracemalloc.stop()
        print(os.waitpid(child, 0)[1] >> 8, flush=True)
        os._exit(0)
    """
    recording = record(Launch([generational(python), "-c", program]), LIMIT)
    assert (recording.ending.status, capfd.readouterr().out) == (0, "7\n")
    assert 90_000 < recording.trace.allocations < 500_000


def test_the_incremental_collector_is_refused_before_the_program_runs(python, capfd):
    if not rules_for(version_of(python)).incremental:
        pytest.skip("has three generations")
    with pytest.raises(LeakhuntError, match="incremental"):
        record(Launch([python, "-c", "print('ran')"]), LIMIT)
    assert not capfd.readouterr().out


def test_least_memory_is_recommended_and_tried(here):
    document, output = document_of("--", here, WORKLOADS, "service")
    own, best, off = document["settings"][0], document["recommended"], document["settings"][-1]
    assert best["peak_garbage"] <= own["peak_garbage"] < off["peak_garbage"]
    assert off["collections"] == [0, 0, 0]
    assert any(each["freeze"] for each in document["settings"])
    assert 40_000 < document["start_up_objects"] < 55_000
    assert document["measured"]["comparable"]
    assert sum(best["collections"]) == pytest.approx(sum(document["measured"]["collections"]), rel=0.05)
    assert output.count("table: 20000") == 2
    compile("\n".join(best["lines"]), "pasted", "exec")


def test_an_impossible_budget_is_said_to_be_so(here):
    done = tune("--max-pause", "0.00001ms", here, WORKLOADS, "service")
    assert done.returncode == 0
    assert "No setting gives" in done.stdout
    assert re.search(r"predicted +\d+/\d+/\d+.*\nmeasured +\d+/\d+/\d+", done.stdout)


def trees_after(python, statement):
    program = f"import gc, runpy; {statement}; runpy.run_path({WORKLOADS!r})"
    return [python, "-c", program, "trees"]


def test_no_budget_gets_a_setting_under_which_garbage_piles_up(here):
    recording = record(Launch([here, WORKLOADS, "trees"]), LIMIT)
    advice = advise(recording, max_pause=1e-9)
    assert not advice.meets_goal
    off = advice.predictions[-1]
    # The choice can change only where the budget passes some setting's pause, however fast the machine is.
    for budget in (None, 1e-9, *(each.pauses.longest for each in advice.predictions)):
        best = recommend(advice.predictions, budget, recording.ending.seconds)
        assert best.pauses.has_full, (budget, best)
        assert best.peak_garbage < off.peak_garbage * 0.75, (budget, best)


@pytest.mark.parametrize("goal", [[], ["--max-pause", "10s"]], ids=["least memory", "pause"])
@pytest.mark.parametrize("own", ["0", "700, 10, 10**6", "50_000, 500, 1000"])
def test_the_programs_own_setting_is_not_kept_if_it_leaks(here, own, goal):
    document, _ = document_of(*goal, *trees_after(here, f"gc.set_threshold({own})"))
    now, best = document["settings"][0], document["recommended"]
    assert best["peak_garbage"] < now["peak_garbage"] / 2
    assert (now["bounds_garbage"], best["bounds_garbage"]) == (False, True)
    assert document["measured"]["collections"][2]
    assert any("grow without bound" in note for note in document["notes"])


def test_a_program_that_leaves_the_collector_off_is_not_told_to_change_nothing(here):
    done = tune(*trees_after(here, "gc.disable()"))
    assert (done.returncode, done.stdout) == (3, "")
    assert "gc.enable()" in done.stderr


def predictions(*rows):
    return [
        Prediction(Setting((young, 10, 10)), Pauses([1, 0, 0], *times), garbage, 0) for young, *times, garbage in rows
    ]


@pytest.mark.parametrize(("max_pause", "young"), [(None, 300), (0.05, 700), (0.005, 100), (0.0001, 9000)])
def test_the_recommendation_is_the_leanest_that_meets_the_goal(max_pause, young):
    choices = predictions(
        (700, 0.020, 1.0, 9e6), (300, 0.020, 1.5, 4e6), (100, 0.004, 8.0, 1e6), (9000, 0.002, 0.1, 5e7), (0, 0, 0, 0)
    )
    assert recommend(choices, max_pause, run_seconds=10).setting.thresholds[0] == young


def test_the_programs_own_calls_to_gc_are_replayed(here):
    program = """if True:
        import gc
        gc.set_threshold(900, 4)
        assert gc.get_threshold() == (900, 4, 10)
        gc.disable()
        kept = [[] for _ in range(50_000)]
        gc.freeze()
        gc.enable()
        for _ in range(20):
            kept += [[] for _ in range(2500)]
            gc.collect()
    """
    document, _ = document_of("--max-pause", "10s", here, "-c", program)
    assert document["settings"][0]["thresholds"] == [900, 4, 10]
    assert document["recommended"]["collections"] == document["measured"]["collections"] == [40, 0, 0]
    assert document["recommended"]["lines"] == []
    assert any("turns the collector off" in note for note in document["notes"])
    assert any("No full collection" in note for note in document["notes"])


def test_the_program_keeps_its_own_path_and_sitecustomize(here, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MARK = 'theirs'")
    path = os.pathsep.join([str(tmp_path), str(PROJECT)])
    program = "import os, sitecustomize; print(sitecustomize.MARK, os.environ['PYTHONPATH'])"
    _, output = document_of("sh", "-c", '"$@"', "-", here, "-c", program, env={**os.environ, "PYTHONPATH": path})
    assert output.count(f"theirs {path}\n") == 2


def test_the_recording_ends_at_its_limit_and_the_program_goes_on(here):
    document, output = document_of("--limit", "5000", here, WORKLOADS, "service")
    assert 5000 <= document["events"] < 5010
    assert output.count("table: 20000") == 2
    assert not document["measured"]["comparable"]


def test_an_endless_program_is_stopped_after_the_given_time(here):
    document, _ = document_of("--for", "1.5s", "--limit", "20000", here, WORKLOADS, "endless")
    assert sum("was stopped after" in note for note in document["notes"]) == 2


def test_ctrl_c_ends_the_recording_and_still_gives_advice(here):
    command = [*TUNE, "--limit", "20000", here, WORKLOADS, "endless"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "ready\n"
        os.killpg(process.pid, signal.SIGINT)
        assert "measured" in process.communicate(timeout=60)[0]
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ([sys.executable, "-c", "raise SystemExit(5)"], 3, "failed with status 5"),
        ([sys.executable, "-I", "-c", ""], 3, "without -E, -I or -S"),
        (["true"], 3, "started no Python"),
        (["no-such-program"], 2, "neither"),
    ],
)
def test_what_cannot_be_tuned_is_explained(here, command, status, message):
    done = tune("--", *command)
    assert done.returncode == status
    assert message in done.stderr
