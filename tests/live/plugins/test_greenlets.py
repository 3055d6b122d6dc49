"""Programs on gevent and greenlet. LEAKHUNT_TEST_GEVENT names another interpreter that has them."""

import os
import sys

import pytest
from harness import TARGETS, leakhunt_json, line_marked

from leakhunt.heap.graph.paths import unexplained_references
from leakhunt.heap.snapshot import Place

PYTHON = os.environ.get("LEAKHUNT_TEST_GEVENT", sys.executable)
GREEN = TARGETS / "gevent_service.py"
ROUNDS = 4
# The step, how the path starts, and how the cause does.
LEAKS = [
    ("forgotten", "greenlet -> writer() -> local ", "Greenlets that run writer() are started and never end."),
    ("sleeping", "greenlet -> heartbeat() -> local 'state'", "Greenlets that run heartbeat() are started"),
    ("listed", "greenlet -> serve() -> local 'request'", "Greenlets are started and never end."),
    ("bare", "greenlet -> pager() -> local 'page'", "Greenlets that run pager() are started"),
    ("carrying", "__main__.sessions[*].payload", "Greenlets that run sleep() are started"),
    ("local", "greenlet -> auditor() -> local 'history'[*]", "Items are added to history"),
    ("in_global", "__main__.receipts[*]", "Items are added to receipts"),
]


def test_greenlets_that_end_are_clean(start):
    diagnosis = start(PYTHON, GREEN, "healthy").diagnose()
    assert (diagnosis.verdict, diagnosis.notes) == ("clean", [])


@pytest.mark.parametrize(("step", "path", "cause"), LEAKS, ids=[step for step, *_ in LEAKS])
def test_a_leak_under_gevent_is_named(start, step, path, cause):
    target = start(PYTHON, GREEN, step)
    (finding,) = target.diagnose(ROUNDS).findings
    assert finding.kind == "retained"
    assert finding.path.startswith(path)
    assert finding.advice.cause.startswith(cause)
    assert str(finding.source) == line_marked(GREEN, step)
    assert finding.bytes >= ROUNDS * target.ask("work")
    assert not finding.cross_check or finding.cross_check.agrees


def test_greenlets_that_have_ended_are_not_said_to_wait(start):
    (finding,) = start(PYTHON, GREEN, "ended").diagnose().findings
    assert finding.advice.cause.startswith("Items are added to sessions")
    assert finding.cross_check.agrees


def test_a_suspended_frames_references_count_once_and_the_collector_agrees(start):
    target = start(PYTHON, GREEN, "abandoned")
    held = target.ask("work")
    snapshot = target.heap().snapshot
    unexplained = unexplained_references(snapshot)
    pages = snapshot.of_types("bytearray")
    assert snapshot.size[pages & (unexplained == 0)].sum() >= held
    assert not (unexplained[snapshot.place < Place.UNTRACKED] < 0).any()
    assert all(check["ok"] for check in leakhunt_json("verify", target.pid)["checks"])


def test_greenlets_that_keep_switching_are_unharmed_and_their_locals_keep_one_path(start):
    target = start(PYTHON, TARGETS / "switching.py")
    diagnosis = target.diagnose(rounds=12)
    (finding,) = diagnosis.findings
    assert finding.path.endswith(" -> worker() -> local 'history'[*]")
    assert finding.bytes == pytest.approx(3 * 12 * 50 * 3000, rel=0.05)
    assert not any(census.process.unreadable_objects for census in diagnosis.censuses)
    switches, mistakes = target.ask()
    assert switches > mistakes == 0
