"""Free-threaded builds: threads that truly run at once, split counts, and mimalloc."""

import os
import subprocess
import sys
import sysconfig
import threading

import numpy as np
import psutil
import pytest
from harness import LEAKHUNT, TARGETS, leakhunt, leakhunt_json, line_marked

from leakhunt.capture.attach import capture, take_snapshot
from leakhunt.errors import LeakhuntError
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.garbage import queued_references
from leakhunt.heap.graph.paths import unexplained_references
from leakhunt.heap.graph.spelling import spell_path
from leakhunt.heap.labels import Kind
from leakhunt.verify.live import compare_unreachable

PROGRAM = TARGETS / "free_threads.py"
SNAPSHOTS = int(os.environ.get("LEAKHUNT_TEST_SNAPSHOTS", "100"))
ITEMS_PER_SHELF = 50
ATTEMPTS = 5  # an experiment fails if a thread was inside malloc
MB = 1_000_000


@pytest.fixture
def target(start, free_python):
    return start(free_python, PROGRAM)


@pytest.fixture
def quiet(start, free_python):
    """Its collector is off."""
    return start(free_python, PROGRAM, "--no-collector")


def count(snapshot, name):
    return int(snapshot.of_types(name).sum())


def module_global(heap, name):
    snapshot = heap.snapshot
    namespace = snapshot.referent(snapshot.referent(0, Kind.MODULE, "__main__"), Kind.NAMESPACE)
    return snapshot.referent(namespace, Kind.VALUE, name)


def assert_model_agrees(target):
    with capture(target.pid, for_experiments=True) as taken:
        check = compare_unreachable(Heap(taken.snapshot), taken.experiments.unreachable())
    assert check.ok, check
    return taken.snapshot, check.real


@pytest.mark.parametrize("gil", ["0", "1"], ids=["no GIL", "GIL turned on"])
def test_every_snapshot_of_busy_threads_is_whole_and_they_carry_on(start, free_python, gil):
    target = start(free_python, PROGRAM, env=os.environ | {"PYTHON_GIL": gil})
    assert target.ask("start_churning 6") == []
    for _ in range(SNAPSHOTS):
        heap = target.heap()
        snapshot = heap.snapshot
        assert snapshot.process.unreadable_objects == 0
        assert snapshot.process.pause_ms > 0
        items = list(snapshot.referents(module_global(heap, "shelf"), Kind.VALUE))
        assert list(map(snapshot.type_name, items)) == ["__main__.Item"] * ITEMS_PER_SHELF
        assert all(snapshot.referent(item, Kind.ATTRIBUTE, "parts") for item in items)
        overcounted = np.flatnonzero((unexplained_references(snapshot) < 0) & snapshot.is_object)
        assert list(map(snapshot.type_name, overcounted)) == []
    assert target.ask("progress") == []


def test_the_model_finds_the_garbage_of_busy_threads_that_the_real_collector_does(quiet):
    quiet.ask("start_churning 3")
    for _ in range(ATTEMPTS):
        with capture(quiet.pid, for_experiments=True) as taken:
            if (real := taken.experiments.unreachable()) is not None:
                break
    check = compare_unreachable(Heap(taken.snapshot), real)
    assert check.ok, check
    assert check.real


def test_killing_leakhunt_as_it_attaches_leaves_busy_threads_running(target, tmp_path):
    target.ask("start_churning 4")
    process = psutil.Process(target.pid)

    def is_being_captured():
        tasks = f"/proc/{target.pid}/task"
        return "leakhunt-" in subprocess.getoutput(f"cat {tasks}/*/comm")

    for _ in range(5):
        with subprocess.Popen(
            [*LEAKHUNT, "snapshot", "--method=clone", str(target.pid), "-o", tmp_path / "heap"]
        ) as hunter:
            while hunter.poll() is None and not is_being_captured():
                pass
            hunter.kill()
        assert target.ask("progress") == []
        assert not psutil.wait_procs(process.children(), timeout=30)[1]


def test_a_thread_in_a_long_call_is_named_and_holds_up_no_other(quiet):
    stuck = quiet.ask("block")
    answers, is_over = [], threading.Event()

    def keep_asking():
        while not is_over.wait(0.05):
            answers.append(quiet.ask("ping"))

    asker = threading.Thread(target=keep_asking, daemon=True)
    asker.start()
    with pytest.raises(LeakhuntError, match=f"Thread {stuck} .* safe point"):
        take_snapshot(quiet.pid, method="clone")
    assert take_snapshot(quiet.pid, method="copy").process.unreadable_objects == 0
    is_over.set()
    asker.join(timeout=30)
    assert not asker.is_alive(), "the other threads wait for the stuck one"
    assert set(answers) == {"pong"}
    quiet.ask("unblock")
    assert not psutil.Process(quiet.pid).children()
    assert quiet.heap().snapshot.object_count


@pytest.mark.parametrize("setting", [{}, {"PYTHONMALLOC": "debug"}, {"PYTHON_GIL": "1"}], ids=str)
def test_the_objects_of_ended_threads_are_there_even_if_lost(start, free_python, setting):
    target = start(free_python, PROGRAM, env=os.environ | setting)
    before = target.heap().snapshot
    target.ask("leave 3000")
    after, _ = assert_model_agrees(target)
    for name in ("__main__.Left", "__main__.Lost", "complex"):
        assert count(after, name) - count(before, name) == 3000, name
    assert (after.place[after.of_types("__main__.Left")] == 0).all()
    assert (unexplained_references(after)[after.of_types("__main__.Lost")] == 1).all()


def test_what_waits_for_a_sleeping_thread_is_held_by_that_thread(quiet):
    quiet.ask("hand_over 500")
    snapshot, unreachable = assert_model_agrees(quiet)
    queued = snapshot.edge_target[queued_references(snapshot)]
    knots = queued[snapshot.of_types("__main__.Knot")[queued]]
    assert len(knots) == 500 <= unreachable
    assert not unexplained_references(snapshot)[knots].any()
    assert "dropped by other threads" in spell_path(Heap(snapshot).paths, int(knots[0]))


def test_a_function_that_only_a_running_frame_holds_is_alive(quiet):
    address = quiet.ask("run_nameless")
    snapshot, _ = assert_model_agrees(quiet)
    assert Heap(snapshot).unreachable[snapshot.address == address].tolist() == [False]


def test_the_count_of_a_class_includes_what_each_thread_counted(quiet):
    def references_to_knot():
        heap = quiet.heap()
        knot = module_global(heap, "Knot")
        assert unexplained_references(heap.snapshot)[knot] == 0
        return int(heap.snapshot.refcount[knot])

    before = references_to_knot()
    quiet.ask("hand_over 700")
    assert references_to_knot() == before + 700


def test_a_leak_in_threads_has_its_line_and_the_real_collector_agrees(target):
    (finding,) = target.diagnose().findings
    assert (finding.kind, finding.path) == ("retained", "__main__.kept[*]")
    assert str(finding.source) == line_marked(PROGRAM, "in a thread")
    assert finding.cross_check.real.bytes == pytest.approx(finding.bytes, rel=0.01)


def test_code_that_only_the_collector_can_free_is_a_leak_with_the_collector_off(quiet):
    quiet.ask("compile_again")
    (finding,) = quiet.diagnose().findings
    assert (finding.kind, finding.path, finding.is_leak) == ("cycle", "code", True)
    assert "free-threaded" in finding.advice.cause
    assert finding.cross_check.agrees, finding.cross_check


def test_gc_garbage_is_found(target):
    target.ask("save_garbage")
    (finding,) = target.diagnose().findings
    assert finding.kind == "uncollectable"
    assert finding.path.startswith("gc.garbage")


@pytest.mark.parametrize("size", [200, 3000, 1_000_000, 40_000_000])
def test_memory_has_mimallocs_bytes_in_use(quiet, size):
    def rows():
        document = leakhunt_json("memory", quiet.pid)
        assert abs(document["unexplained"]) < 0.02 * document["rss"]
        assert document["not_walked"] is None
        return {row["name"]: row["bytes"] for row in document["rows"]}

    empty = rows()
    quiet.ask(f"fill 40 {size}")
    full = rows()
    # A block is up to a quarter larger than what was asked for, and each object has a header and a place in the list.
    assert 40 * MB <= full["Python objects"] - empty["Python objects"] <= 1.25 * 40 * MB * (size + 64) / size
    assert "pymalloc free" not in full


def test_memory_has_mimallocs_free_bytes(quiet):
    quiet.ask("fill 40 200")
    quiet.ask("thin_out")
    rows = {row["name"]: row["bytes"] for row in leakhunt_json("memory", quiet.pid)["rows"]}
    assert rows["mimalloc free"] > 36 * MB > rows["Python objects"]


def test_the_models_that_do_not_apply_say_so(quiet):
    quiet.ask("hand_over 10")
    verified = leakhunt_json("verify", quiet.pid)
    assert "unreachable objects" in [check["name"] for check in verified["checks"]]
    assert "pymalloc" in verified["not_checked"][0]
    collector = leakhunt_json("gc", quiet.pid)
    assert (collector["enabled"], collector["next_collections"]) == (False, [])
    assert collector["unreachable"] >= 10
    assert "one generation" in leakhunt("gc", quiet.pid).stdout


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="leakhunt is not installed on such a build")
def test_using_leakhunt_leaves_the_gil_off():
    program = """if True:
        import sys, leakhunt, leakhunt.cli.commands, leakhunt.hunt.rounds, leakhunt_plugins.pytest.plugin
        leakhunt.listen()
        assert leakhunt.snapshot().holders()
        assert not sys._is_gil_enabled()
    """
    subprocess.run([sys.executable, "-I", "-Werror", "-c", program], check=True)


def test_a_saved_snapshot_is_still_of_a_free_threaded_build(quiet, tmp_path):
    quiet.ask("leave 10")
    leakhunt("snapshot", quiet.pid, "-o", tmp_path / "heap")
    assert leakhunt_json("gc", tmp_path / "heap")["next_collections"] == []
    assert "__main__.kept[*]" in leakhunt("why", tmp_path / "heap", "__main__.Left").stdout
