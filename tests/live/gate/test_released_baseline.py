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


@pytest.mark.parametrize("function", ["keep_an_order", "cache_a_page", "lose_a_block", "lose_a_reference"])
def test_check_knows_each_leak_by_its_fingerprint(run, function):
    done = run("leakhunt", "check", f"shop:{function}", "--baseline", "known.json", "--json")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["status"]) == (0, "known")
    assert f"shop:{function}" in load_baseline(RELEASED).leaks[finding["fingerprint"]].bytes_per_run


def test_check_rejects_a_new_leak(run):
    done = run("leakhunt", "check", "shop:keep_a_receipt", "--baseline", "known.json")
    assert (done.returncode, done.stdout.startswith("NEW LEAK")) == (1, True)


def test_the_plugin_accepts_the_known_leaks_and_rejects_a_new_one(run):
    output = run(*PYTEST, "--leakhunt", "--leakhunt-baseline=known.json").stdout
    assert (output.count("KNOWN LEAK"), "FIXED" in output) == (3, False), output
    assert "NEW LEAK  +1.0 kB per run in shop.receipts[*]" in output
    assert "1 failed, 3 with accepted leaks" in output


def test_an_update_by_either_gate_loses_nothing(run, tmp_path):
    by_check = run("leakhunt", "check", "shop:keep_an_order", "--baseline", "known.json", "--update-baseline")
    by_plugin = run(*PYTEST, "-k", "not not_in", "--leakhunt-baseline=known.json", "--leakhunt-update-baseline")
    assert "Wrote 6 known leaks" in by_check.stdout and "Wrote 6 known leaks" in by_plugin.stdout
    assert (tmp_path / "known.json").read_text() == RELEASED.read_text()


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
