"""What counts as a limit, in real programs."""

import re
import sys
from dataclasses import replace

import pytest
from harness import TARGETS, leakhunt, line_marked

from leakhunt.capture.attach import take_snapshot
from leakhunt.diagnose.verdict import Investigation
from leakhunt.heap import file
from leakhunt.heap.snapshot import COLUMNS
from leakhunt.hunt.saved import diagnose_files

LIMITED = TARGETS / "scenarios/limited.py"
INFERRED = re.findall(r":  # (\w+)$", LIMITED.read_text(), re.MULTILINE)
LEAKING = ["leaks_despite_its_names", *re.findall(r"^def (leaks_\w+)", LIMITED.read_text(), re.MULTILINE)]
ACCOUNT_NUMBER = 987_654_321


def only_note(diagnosis):
    assert (diagnosis.verdict, diagnosis.findings) == ("clean", [])
    (note,) = diagnosis.notes
    return note


@pytest.mark.parametrize("name", INFERRED)
def test_code_that_keeps_a_limit_is_named_in_the_note(start, any_python, name):
    note = only_note(start(any_python, LIMITED, name).diagnose())
    assert re.search(r"is still filling\. It is bounded, and will hold about 2\.[0-2] MB\.", note)
    assert note.endswith(f" is inferred from {line_marked(LIMITED, name)}.")


@pytest.mark.parametrize("name", ["literal", "refusal"])
def test_each_release_gives_the_limit_its_value(start, each_release, name):
    assert "Its limit of 1,000 is" in only_note(start(each_release, LIMITED, name).diagnose())


@pytest.mark.parametrize("name", ["standard_queue", "asyncio_queue", "memory_handler"])
def test_the_standard_librarys_limits_are_known_and_not_inferred(start, any_python, name):
    assert re.search(r"will hold about 2\.\d MB\.$", only_note(start(any_python, LIMITED, name).diagnose()))


@pytest.mark.parametrize("name", LEAKING)
def test_what_only_looks_like_a_limit_hides_no_leak(start, any_python, name):
    diagnosis = start(any_python, LIMITED, name).diagnose()
    (finding,) = diagnosis.findings
    assert diagnosis.verdict == "leak"
    assert "bounded" not in finding.advice.cause


@pytest.mark.parametrize("name", ["instance", "standard_queue"])
def test_saved_snapshots_have_the_limit_and_no_other_int(start, tmp_path, name):
    target, investigation = start(sys.executable, LIMITED, name), Investigation()
    for number in range(4):
        target.ask("work")
        snapshot = take_snapshot(target.pid)
        snapshot.process = replace(snapshot.process, uptime=float(number))
        investigation.add(snapshot)
        file.save(snapshot, tmp_path / f"{number}.leakhunt")
    assert only_note(diagnose_files([tmp_path])) == only_note(investigation.conclude())
    saved = file.load(tmp_path / "3.leakhunt")
    assert saved.limits["limit"].tolist() == [1000]
    secret = ACCOUNT_NUMBER.to_bytes(4, "little")
    assert secret in snapshot.integers.tobytes()
    assert secret not in saved.integers.tobytes() + b"".join(getattr(saved, each).tobytes() for each in COLUMNS)


def test_snapshots_that_were_saved_one_by_one_know_the_limit_of_a_queue(start, tmp_path):
    target = start(sys.executable, TARGETS / "scenarios" / "healthy.py", "healthy_queue")
    for number in range(4):
        target.ask("work")
        leakhunt("snapshot", target.pid, "-o", tmp_path / f"{number}.leakhunt")
    diagnosis = diagnose_files([tmp_path])
    assert diagnosis.verdict == "clean" and "is still filling" in diagnosis.notes[0]
