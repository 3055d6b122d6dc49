"""Healthy programs of real size and kind: no false alarm, every byte explained, and a model that agrees."""

import sys

import pytest
from harness import TARGETS, leakhunt_json


@pytest.mark.parametrize("name", ["django_app", "pandas_job", "threaded_service", "asyncio_service"])
def test_a_healthy_program_is_cleared_and_accounted_for(start, name):
    pid = start(sys.executable, TARGETS / "realistic.py", name).pid
    hunt = leakhunt_json("hunt", pid, "--every", "1.5s", status=None)
    assert [finding["path"] for finding in hunt["findings"]] == []
    assert hunt["verdict"] == "clean", hunt["notes"]
    memory = leakhunt_json("memory", pid)
    assert abs(memory["unexplained"]) <= max(0.02 * memory["rss"], 2_000_000)
    assert all(check["ok"] for check in leakhunt_json("verify", pid)["checks"])
