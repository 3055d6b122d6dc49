"""A baseline that release 0.1.0 wrote on CPython 3.11, against the code that it is of."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from harness import TESTS

from leakhunt.gate.policy.baseline import load_baseline

RELEASED = TESTS / "formats" / "baseline-1"
PYTEST = ("pytest", "-q", "-p", "no:cacheprovider", "suite_shop.py")


@pytest.fixture
def run(tmp_path):
    shutil.copytree(TESTS / "formats" / "baseline-1-code", tmp_path, dirs_exist_ok=True)
    shutil.copy(RELEASED, tmp_path / "known.json")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("GITHUB_", "PYTEST_"))}

    def run_module(*words):
        command = [sys.executable, "-m", *words]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run_module


@pytest.mark.parametrize("function", ["cache_a_page", "lose_a_block", "lose_a_reference"])
def test_check_knows_each_leak(run, function):
    done = run("leakhunt", "check", f"shop:{function}", "--baseline", "known.json", "--json")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["status"]) == (0, "known")
    assert json.loads(done.stdout)["fixed"] == []


def test_the_plugin_accepts_the_known_leaks_and_rejects_a_new_one(run):
    output = run(*PYTEST, "--leakhunt", "--leakhunt-baseline=known.json", "-vv").stdout
    assert (output.count("KNOWN LEAK"), "FIXED" in output) == (3, False), output
    assert "NEW LEAK  +1.0 kB per run in shop.receipts[*]" in output
    assert "1 failed, 3 with accepted leaks" in output


def test_an_update_moves_only_the_leak_whose_id_is_new_and_loses_nothing(run, tmp_path):
    run("leakhunt", "check", "shop:keep_an_order", "--baseline", "known.json", "--update-baseline")
    assert (tmp_path / "known.json").read_text() == RELEASED.read_text()
    run(*PYTEST, "-k", "listener", "--leakhunt-baseline=known.json", "--leakhunt-update-baseline")
    before, after = (
        {known.holder: known.bytes_per_run for known in load_baseline(path).leaks.values()}
        for path in (RELEASED, tmp_path / "known.json")
    )
    assert before.pop("fixture 'app'.listeners").keys() == after.pop("shop.App.listeners").keys()
    assert before == after


@pytest.mark.parametrize(
    ("function", "path"),
    [
        ("imported_holder", "courier.hooks[*]"),
        ("nameless_cache", "courier.<lru_cache of label_for>[*][*]"),
        ("nameless_class", "courier.<class Routes>.known[*]"),
        ("three_deep", "respelled.by_route[*][*][*]"),
        ("two_tables", "respelled.session._requests[*]"),
        ("records", "respelled.batches[*][*]"),
    ],
)
def test_a_leak_that_is_now_spelled_or_joined_in_another_way_is_still_known(run, function, path):
    baseline = str(RELEASED.with_name("baseline-1-respelled"))
    done = run("leakhunt", "check", f"respelled:{function}", "--baseline", baseline, "--json")
    document = json.loads(done.stdout)
    assert [(each["path"], each["status"]) for each in document["findings"]] == [(path, "known")]
    assert (done.returncode, document["fixed"]) == (0, [])
