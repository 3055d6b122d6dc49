"""Growth that no one container shows."""

from types import SimpleNamespace

import pytest
from heaps import FrameObject, Program, RunningFrame, blobs


def test_attributes_that_are_made_up_as_the_program_runs_are_a_leak():
    program = Program(settings=SimpleNamespace())
    for number in program.rounds(8):
        setattr(program.main.settings, f"copy{number}", bytes(100_000))
    assert [finding.path for finding in program.diagnose().findings] == ["__main__.settings"]


@pytest.mark.parametrize("kind", [RunningFrame, FrameObject])
def test_a_thread_that_the_last_snapshots_catch_in_large_calls_has_no_leak(kind):
    program, frame = Program(), kind(main=SimpleNamespace(), sample=None, summary=None)
    program.thread.append(frame)
    for number in program.rounds(8):
        setattr(frame["main"], f"cached{number}", bytes(100))
        if number == 6:
            frame["sample"] = bytes(300_000)
        if number == 7:
            frame["summary"] = bytes(2_500_000)
    diagnosis = program.diagnose()
    assert diagnosis.verdict != "leak" and diagnosis.findings == []


def test_a_variable_that_grows_in_a_running_call_is_a_leak():
    program, items = Program(), []
    program.thread.append(RunningFrame(items=items))
    (finding,) = program.run(lambda: items.extend(blobs(1))).diagnose().findings
    assert "items" in finding.path
