"""The fixtures, each beside its cured twin, hunted as a user would."""

import sys

import pytest
from harness import FIXTURES, QUICKLY, TARGETS, leakhunt_json, line_marked
from interpreters import INTERPRETERS

# The fixture and its arguments, the verdict, the kind, part of the path, and part of the cause.
CASES = [
    ("checkout.py", "leak", "retained", "__main__.bus.listeners[*] -> closure of on_paid -> cell 'body'", "`body`"),
    ("school.py", "waste", "cycle", "School._students[*] -> Student._school -> School", "die in an old generation"),
    ("literal_eval.py", "leak", "cycle", "closure of _convert -> cell '_convert'", "The collector is off"),
    ("saveall.py", "leak", "uncollectable", "gc.garbage[*]", "Nothing here is truly uncollectable"),
    ("starved.py", "waste", "cycle", "Upload.on_done.__self__ -> Upload", "once 100,000 more objects are made"),
    ("extension.py tp_del", "leak", "uncollectable", "gc.garbage[*]", "leaky.Cursor has the legacy tp_del slot"),
    ("extension.py no_traverse", "leak", "uncollectable", "Session.handle", "cannot see through leaky.Handle"),
    ("extension.py lost_reference", "leak", "refcount", None, "these str objects"),
    ("extension.py lost_malloc", "leak", "native", None, "these blocks"),
    ("extension.py static_table", "leak", "native", "leaky.so: g_cache", "leaky.so: g_cache points to"),
    ("extension.py static_objects", "leak", "retained", "leaky.so: g_subscribers", "C code keeps these objects"),
    ("sampler.py", "waste", "fragmentation", "__main__.sample[*]", "outlive the large batches"),
]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
LINKED_BLOCKS = """
import ctypes

calloc, newest, kept = ctypes.CDLL(None).calloc, ctypes.c_void_p(), []
calloc.restype = ctypes.c_void_p

def work():
    for _ in range(60):
        block = calloc(1, 4000)
        ctypes.c_void_p.from_address(block).value, newest.value = newest.value, block
        kept.append(bytes(2000))
"""


def hunt(start, extension, python, command, *more):
    script, *arguments = command.split()
    target = start(python, FIXTURES / script, *arguments, *more, env=extension(python))
    document = leakhunt_json("hunt", target.pid, *QUICKLY, status=None)
    assert target.is_alive
    return document


def python_for(case):
    """The cases take turns with the interpreters. 3.14 and 3.15 changed the collector and literal_eval."""
    classic = [path for name, path in INTERPRETERS.items() if int(name.split(".")[1]) < 14]
    if not (choices := classic if case[2] == "cycle" else list(INTERPRETERS.values())):
        pytest.skip("needs CPython 3.13 or earlier")
    return choices[CASES.index(case) % len(choices)]


@each_case
def test_a_fixture_is_diagnosed(start, extension, case):
    command, verdict, kind, path, cause = case
    document = hunt(start, extension, python_for(case), command)
    assert (document["verdict"], [finding["kind"] for finding in document["findings"]]) == (verdict, [kind])
    (finding,) = document["findings"]
    assert path in finding["path"] if path else finding["path"] is None
    assert cause in finding["cause"]
    assert "__del__" not in finding["cause"]
    if command in ("school.py", "starved.py"):
        assert finding["source"] == line_marked(FIXTURES / command, "the back reference")
    if finding["check"] and finding["check"]["real"]:
        assert not finding["check"]["doubtful"]


@each_case
def test_its_cured_twin_is_clean(start, extension, case):
    document = hunt(start, extension, python_for(case), case[0], "--fixed")
    assert (document["verdict"], document["findings"]) == ("clean", [])


def test_the_readmes_leak_is_named_on_every_interpreter(start, extension, python):
    (finding,) = hunt(start, extension, python, "checkout.py")["findings"]
    assert finding["path"] == CASES[0][3]
    assert finding["source_text"] == "bus.listeners.append(on_paid)"
    assert finding["check"]["model"]["bytes"] == finding["check"]["real"]["bytes"] > 0.99 * finding["bytes"]


def test_literal_eval_leaves_a_cycle_until_3_15(start, python):
    state = leakhunt_json("gc", start(python, FIXTURES / "literal_eval.py").pid)
    has_cycle = any("_convert" in cycle["path"] and cycle["count"] >= 500 for cycle in state["cycles"])
    version = next(name for name, path in INTERPRETERS.items() if path == python)
    assert has_cycle == (not version.startswith("3.15"))


def test_native_growth_beside_another_leak_is_reported_whatever_its_module_is_called(start, tmp_path):
    (tmp_path / "answering.py").symlink_to(TARGETS / "answering.py")
    (tmp_path / "interpreter.py").write_text(LINKED_BLOCKS)
    (tmp_path / "main.py").write_text("import answering, interpreter; answering.answer(vars(interpreter))")
    findings = start(sys.executable, tmp_path / "main.py").diagnose().findings
    assert {finding.kind: finding.path.split()[0] for finding in findings} == {
        "native": "interpreter.newest",
        "retained": "interpreter.kept[*]",
    }
