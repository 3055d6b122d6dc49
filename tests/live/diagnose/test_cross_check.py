"""The model beside the real collector and allocator, in a clone."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from harness import FIXTURES, QUICKLY, TARGETS, leakhunt, leakhunt_json, line_marked

from leakhunt.capture.attach import capture
from leakhunt.diagnose.crosscheck import plan_cuts
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.holders import largest_holders
from leakhunt.model.freeing import Simulation
from leakhunt.model.pymalloc import Pymalloc
from leakhunt.model.pymalloc.pools import Pools

UNTOUCHED = {"directories": 1, "written": 0, "heard": "", "segment": True, "board": "", "signals": 0}


@pytest.mark.parametrize("writes_to_shared_memory", [False, True])
def test_finalizers_in_the_clone_leave_the_real_world_alone(start, python, tmp_path, writes_to_shared_memory):
    target = start(python, TARGETS / "finalizers.py", tmp_path, *["write"] * writes_to_shared_memory)
    with capture(target.pid, for_experiments=True) as taken:
        freed = taken.experiments.free_by_cutting([])
    # The write faults, which ends the experiment and nothing else.
    assert freed is None if writes_to_shared_memory else freed.objects[taken.snapshot.of_types("__main__.Job")].all()
    assert target.ask("world") == UNTOUCHED
    target.ask("collect")
    changed = {name for name, value in target.ask("world").items() if value != UNTOUCHED[name]}
    assert changed >= {"directories", "heard", "segment", "signals"} | ({"board"} if writes_to_shared_memory else set())


def test_the_model_predicts_the_objects_and_arenas_that_a_cut_frees(start, python):
    target = start(python, TARGETS.parent.parent / "benchmarks" / "big_heap.py", 50_000)
    with capture(target.pid, for_experiments=True) as taken:
        heap = Heap(taken.snapshot)
        cuts = plan_cuts(heap, np.array([largest_holders(heap, 1)[0].obj]), np.empty(0, int))
        model, real = Simulation(taken.snapshot).free_by_cutting(cuts), taken.experiments.free_by_cutting(cuts)
    assert np.array_equal(model.objects, real.objects)
    assert real.objects.sum() > 299_000
    assert real.arenas > 10
    assert abs(model.arenas - real.arenas) <= 1


def test_from_a_live_process_s_pools_the_model_predicts_the_next_addresses(start, python):
    target = start(python, TARGETS / "pooled.py")
    pools = Pools(target.heap().snapshot)
    real = target.ask()
    known = set(pools.table["address"][pools.blocks_in_use > 0].tolist())
    # Whole pools also go to the other size classes meanwhile, so this stops at the first new pool.
    count = next(index for index, block in enumerate(real) if pools.geometry.pool_of(block) not in known)
    model = Pymalloc(pools.geometry, map_arena=int, release_arena=int, state=pools.state())
    assert count > 300
    assert [model.malloc(496) for _ in range(count)] == real[:count]


def test_verify_agrees_on_a_process_with_garbage(start, python):
    checks = {
        check["name"]: check
        for check in leakhunt_json("verify", start(python, FIXTURES / "saveall.py", "--fixed").pid)["checks"]
    }
    assert all(check["ok"] and check["model"] == check["real"] for check in checks.values())
    assert len(checks) >= 7
    starved = leakhunt_json("verify", start(python, FIXTURES / "starved.py").pid)["checks"][0]
    assert starved["model"] == starved["real"] >= 100


def test_verify_agrees_on_an_interpreter():
    names = [check["name"] for check in leakhunt_json("verify", "--python", sys.executable)["checks"]]
    assert {"objects by type", "sizes", "unreachable objects"} < set(names)
    assert any(name.startswith("replay") for name in names)


def test_verify_fails_when_a_constant_of_the_model_is_wrong(start):
    broken = """if True:
        import dataclasses
        from leakhunt.cli import main
        from leakhunt.model.pymalloc import geometry
        for release, right in geometry.GEOMETRIES.items():
            geometry.GEOMETRIES[release] = dataclasses.replace(right, header_size=64)
        main()
    """
    pid = start(sys.executable, FIXTURES / "checkout.py").pid
    done = subprocess.run(
        [sys.executable, "-c", broken, "verify", str(pid), "--json"], capture_output=True, cwd=TARGETS
    )
    assert done.returncode == 1
    assert not all(check["ok"] for check in json.loads(done.stdout)["checks"])


def test_saved_files_get_the_model_s_figure_and_say_so(start, tmp_path):
    leakhunt("hunt", start(sys.executable, FIXTURES / "checkout.py").pid, *QUICKLY, "--save", tmp_path, status=1)
    assert "this is the model's figure alone" in leakhunt("report", tmp_path, status=1).stdout


def test_where_tracemalloc_is_on_the_allocation_is_shown(start, python):
    target = start(
        python, TARGETS / "scenarios/leaking_containers.py", "method", env=os.environ | {"PYTHONTRACEMALLOC": "3"}
    )
    (finding,) = target.diagnose().findings
    (stack,) = (each.text for each in finding.evidence if each.topic == "allocated")
    assert stack.startswith(line_marked(TARGETS / "scenarios/workload.py", "payload") + " <- ")
