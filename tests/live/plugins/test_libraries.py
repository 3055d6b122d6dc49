"""What the plugins know of popular libraries, on the libraries themselves. Each leak must be one finding."""

import importlib.util
import sys

import pytest
from harness import TARGETS

from leakhunt.diagnose.finding import fingerprint_of

# These two are too large for the test extra.
OPTIONAL = ("torch", "PySide6")
# The scenario, its library, and the finding's kind with a part of its path, of its cause and of its fix.
CASES = [
    ("reshaped", "numpy", "retained", "batches[*].base", "Items are added to batches", "deque(maxlen"),
    ("records", "numpy", "retained", "batches[*][*]", "Items are added to batches", "deque(maxlen"),
    ("packed_records", "numpy", "retained", "batches[*][*]", "Items are added to batches", "deque(maxlen"),
    ("images", "matplotlib", "retained", "screen._children[*]", "another AxesImage to the same Axes", "set_data()"),
    ("message", "protobuf", "native", "__main__.inbox", "Its arena frees nothing", "a new message each time"),
    ("cells", "IPython", "retained", "[*].rows", "the result of each cell in Out", "semicolon"),
    ("running_loss", "torch", "native", "__main__.total", "total carries an autograd graph", "item()"),
    ("kept_losses", "torch", "retained", "losses[*]", "with their autograd graphs", "item()"),
    ("kept_tensors", "torch", "retained", "losses[*]", "Items are added to losses", "deque(maxlen"),
    ("own_signal", "PySide6", "uncollectable", "Job", "refers to that Job", "Connect a bound method"),
    ("shared_signal", "PySide6", "retained", "partial", "never disconnected", "Connect once"),
]


@pytest.fixture
def finding_of(start, tmp_path):
    def only_finding(name):
        diagnosis = start(sys.executable, TARGETS / "scenarios/libraries.py", name, tmp_path).diagnose()
        assert (diagnosis.verdict, [each.path for each in diagnosis.findings[1:] if each.is_leak]) == ("leak", [])
        return diagnosis.findings[0]

    return only_finding


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_a_librarys_leak_gets_the_advice_that_fits_it(finding_of, case):
    name, library, kind, path, cause, fix = case
    if library in OPTIONAL and not importlib.util.find_spec(library):
        pytest.skip(f"needs {library}")
    finding = finding_of(name)
    assert (finding.kind, path in finding.path) == (kind, True), finding.path
    assert cause in finding.advice.cause
    assert fix in finding.advice.fix


def test_the_objects_in_records_are_counted_and_a_baseline_that_had_them_as_lost_knows_them(finding_of):
    finding = finding_of("packed_records")
    assert finding.types[0] == ("bytes", 240, 240 * sys.getsizeof(bytes(2000)))
    assert finding.cross_check.agrees, finding.cross_check
    assert finding.former_fingerprints == [fingerprint_of("refcount", "bytes")]
