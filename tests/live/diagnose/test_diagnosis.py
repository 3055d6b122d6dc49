"""Each known way to leak, across the releases: one finding, with the right holder, line and cause."""

import os
import re
import sys

import pytest
from harness import TARGETS, line_marked
from interpreters import ONE_OF_EACH

from leakhunt.capture.watch.watchpoints import Watchpoints
from leakhunt.hunt.watching import SILENT_ROUNDS, suspect_of

SCENARIOS = TARGETS / "scenarios"
HEALTHY_PROGRAMS, LIBRARY_LEAKS = SCENARIOS / "healthy.py", SCENARIOS / "libraries.py"
IN_A_LIBRARY, ONE_OF_TWO = object(), object()

# The scenario, part of its path, part of its cause, and why no line is marked for it, if none is.
RETAINED = [
    ("method", "__main__.store.items[*]", "Items are added to items"),
    ("class_attribute", "__main__.Store.everything[*]", "Items are added to everything"),
    ("nested", "__main__.store.by_key[*][*]", "Items are added to a list in by_key"),
    ("alias", "__main__.everything[*]", "Items are added to everything"),
    ("text", "__main__.store.text", "One str, text, is added to"),
    ("string_io", "__main__.store.log", "One StringIO, log, is added to"),
    ("chain", "__main__.store.head.previous x 239 .data", "through `previous`"),
    ("unbounded_cache", "__main__.cache[*]", "a cache with no size limit"),
    ("priority_queue", "__main__.heap_of_timers[*][*]", "Items are added to heap_of_timers"),
    ("same_object", "__main__.numbers", "Items are added to numbers"),
    ("shared", "[*].data", "faster than they are removed", ONE_OF_TWO),
    ("mirrored", "__main__.everything[*].data", "Items are added to everything"),
    ("cached_function", "__main__.render", "The cache on render has no size limit"),
    ("cached_method", "__main__.Store.look_up", "has `self` in its keys"),
    ("large_bound", "__main__.large", "is bounded, but at this rate it will hold 2"),
    ("closure", "__main__.callbacks[*] -> closure of <lambda> -> cell 'body'", "captures `body`"),
    ("bound_method", "__main__.handlers[*].__self__", "Bound methods are added to handlers"),
    (
        "stored_exception",
        "__main__.errors[*].__traceback__.tb_next.tb_frame -> fail() -> local 'body'",
        "are kept in errors",
    ),
    ("raised_again", "__main__.TIMED_OUT.__traceback__.tb_next x ", "raised again and again"),
    ("generator", "__main__.readers[*] -> read() -> local 'page'", "Generators of read()"),
    ("task", "__main__.tasks[*]", "Tasks pile up in tasks"),
    ("future", "__main__.futures[*]", "Futures pile up in futures"),
    ("context", "__main__.loop._scheduled[*]._context", "A context outlives"),
    ("thread_local", "__main__.local", "A threading.local collects data"),
    ("thread", "threading._active[*]._args[*]", "Threads are started and never end"),
    ("logger", ".manager.loggerDict[*]", "Loggers are made with ever new names"),
    ("log_handler", "logging.root.handlers[*]", "Handlers are added to a logger"),
    ("exit_handler", "atexit", "registered with atexit"),
    ("mutable_default", "__main__.mutable_default -> default of argument 'seen'[*]", "The default of `seen`"),
    ("made_class", "__main__.classes[*]", "Classes are made as the program runs"),
    ("backlog", "__main__.jobs.queue[*]", "put in a queue faster"),
    ("memory_view", "__main__.views[*]", "each memoryview keeps"),
    ("new_module", "sys.modules", "Modules are loaded under ever new names"),
    ("wrapped_again", "__main__.unrelated.add -> closure of <lambda> -> cell 'original' x ", "wrapped again and again"),
    ("parameter", "__main__.passed[*]", "Items are added to passed"),
    ("replaced", "__main__.history[*]", "history is replaced by an ever larger tuple"),
    ("future_callback", "__main__.services.shutdown", "captures `body`"),
    ("weak_keys", "__main__.notes.data[*]", "holds its values strongly"),
    ("finalizer", "weakref.finalize._registry[*]", "weakref.finalize() keeps"),
    ("warning", "__main__.__warningregistry__", "Warnings are issued"),
    ("loop_variable", "__main__.tenants[*].items[*]", "Items are added to items"),
    ("changing_path", ".results[*]", "Items are added to results"),
    ("inside_a_bound", "__main__.few[*].items[*]", "Items are added to items"),
    ("through_a_property", "__main__.audit._rows[*]", "Items are added to _rows"),
    ("updated_too", "__main__.sessions[*]", "Keys are added to sessions"),
    ("abc_cache", "__main__.subclasses[*]._abc_impl", "fails against an ABC", IN_A_LIBRARY),
    ("exit_stack", "__main__.resources._exit_callbacks[*]", "entered on an ExitStack"),
    ("executor", "__main__.pool._work_queue", "submitted to an executor"),
    ("timer", "__main__.loop._scheduled[*]._args", "Timers pile up"),
    ("unsent", "._transport._buffer", "faster than its peer reads"),
    ("each_in_turn", "__main__.inboxes[*][*]", "Items are added to a list in inboxes"),
    ("tee", "__main__.unread_branch", "a branch of itertools.tee()", IN_A_LIBRARY),
    ("context_variable", "context", "Context variables are made"),
    ("large_limit", "__main__.huge.entries[*]", "is bounded, but at this rate it will hold 2"),
    ("half_evicted", "__main__.tiny.ages[*]", "Keys are added to ages"),
    ("limit_of_no_cache", "__main__.no_cache.data[*]", "Keys are added to data"),
    ("high_water_mark", "__main__.roomy.ages[*]", "Keys are added to ages"),
    ("beside_a_full_cache", "__main__.roomy.ages[*]", "Keys are added to ages"),
    ("new_keys", "__main__.by_user[*]", "Keys are added to by_user"),
    ("through_a_call", "__main__.records[*]", "Items are added to records"),
    ("one_of_two_callbacks", "__main__.services.shutdown", "Bound methods are added"),
    ("bounded_backlog", "__main__.long_queue.queue[*]", "faster than they are taken out. It will hold 2"),
]
CYCLES = [
    ("dispatch_table", "Decoder.dispatch[*].__self__", "A bound method is stored on its own instance"),
    ("exception_cycle", "exception_cycle() -> local 'last_error'", "keeps an exception in its local `last_error`"),
    ("inner_function", "closure of visit -> cell 'visit' -> visit", "which also captures body"),
]
HEALTHY = [
    "deque",
    "lru_cache",
    "cache_class",
    "cache_with_slots",
    "cache_that_is_a_dict",
    "queue",
    "batch",
    "steady_cache",
    "cache_that_fills_up",
    "cycles",
    "method_cache",
    "one_jump",
    "regular_expressions",
]


# To keep CI short, a case skips every other release. LEAKHUNT_TEST_EVERY_PAIR=1 skips none.
STEP = 1 if len(ONE_OF_EACH) < 4 or os.environ.get("LEAKHUNT_TEST_EVERY_PAIR") else 2
PAIRS = [
    pytest.param(python, case, id=f"{version}-{case[0]}")
    for number, case in enumerate(RETAINED)
    for version, python in list(ONE_OF_EACH.items())[number % STEP :: STEP]
]


def script_of(name):
    (script,) = (path for path in SCENARIOS.glob("leaking_*.py") if f"\ndef {name}(" in path.read_text())
    return script


def leaking(name):
    return script_of(name), name


def line_to_blame(name):
    (path,) = (path for path in SCENARIOS.glob("*.py") if f"# {name}\n" in path.read_text())
    return line_marked(path, name)


@pytest.mark.parametrize(("interpreter", "case"), PAIRS)
def test_a_leak_gives_one_finding_with_its_holder_line_and_cause(start, interpreter, case):
    assert_one_finding(diagnosis := start(interpreter, *leaking(case[0])).diagnose(), case)
    (history,) = diagnosis.histories
    suspect = suspect_of(history, diagnosis.findings[0], times_watched=SILENT_ROUNDS)
    assert Watchpoints().can_watch(history.heap, [suspect]) or history.heap.snapshot.process.is_free_threaded


@pytest.mark.parametrize("case", CYCLES, ids=lambda case: case[0])
def test_a_cycle_gives_one_finding_with_its_loop_line_and_cause(start, any_python, case):
    assert_one_finding(start(any_python, *leaking(case[0])).diagnose(), case)


def assert_one_finding(diagnosis, case):
    name, path, cause, *line = case
    assert [finding.path for finding in diagnosis.findings[1:]] == []
    assert diagnosis.verdict == "leak"
    (finding,) = diagnosis.findings
    assert finding.kind == ("cycle" if case in CYCLES else "retained")
    assert path in finding.path
    assert cause in finding.advice.cause
    if not line:
        assert str(finding.source) == line_to_blame(name)
    elif line == [IN_A_LIBRARY]:
        assert finding.source is None or not finding.source.filename.startswith(str(SCENARIOS))
    if finding.cross_check:
        assert finding.cross_check.agrees, finding.cross_check


@pytest.mark.parametrize("name", HEALTHY)
def test_what_only_looks_like_a_leak_is_clean(start, any_python, name):
    diagnosis = start(any_python, HEALTHY_PROGRAMS, f"healthy_{name}").diagnose(rounds=5)
    assert (diagnosis.verdict, [finding.path for finding in diagnosis.findings]) == ("clean", [])


def test_a_finding_has_the_size_and_rate_that_were_leaked(start, any_python):
    (finding,) = start(any_python, *leaking("method")).diagnose().findings
    assert finding.types[0][:2] == ("bytes", 240)
    assert finding.bytes == pytest.approx(240 * 2042, rel=0.01)
    assert finding.bytes_per_second == pytest.approx(60 * 2042, rel=0.01)
    assert finding.cross_check.real.bytes == pytest.approx(finding.bytes, rel=0.01)


def test_two_containers_of_the_same_objects_are_both_named_and_both_cut(start, any_python):
    (finding,) = start(any_python, *leaking("shared")).diagnose().findings
    named = " ".join([finding.path, *(each.text for each in finding.evidence if each.topic == "also in")])
    assert "__main__.in_order" in named
    assert "__main__.by_number" in named
    assert finding.cross_check.real.bytes > 0.9 * finding.bytes


@pytest.mark.parametrize("name", ["two_with_one_id", "two_of_one_class"])
def test_two_leaks_that_have_little_in_common_are_two_findings(start, python, name):
    first, second = start(python, *leaking(name)).diagnose().findings
    assert first.source.line != second.source.line
    assert first.bytes == pytest.approx(second.bytes, rel=0.05)


def test_a_line_that_never_runs_is_not_blamed(start, each_release):
    diagnosis = start(each_release, *leaking("replaced_twice")).diagnose()
    shows_what_ran = diagnosis.histories[0].heap.snapshot.release >= (3, 11)
    assert str(diagnosis.findings[0].source) == (line_to_blame("replaced_twice") if shows_what_ran else "None")


def test_of_two_like_calls_into_a_library_neither_is_blamed(start, python):
    (finding,) = start(python, *leaking("two_callers")).diagnose().findings
    assert finding.source is None
    assert line_to_blame("two_callers") in [each.text for each in finding.evidence if each.topic == "may be at"]


def test_a_cache_that_is_still_filling_gets_a_note_with_its_size_when_full(start, python):
    (note,) = start(python, HEALTHY_PROGRAMS, "healthy_cache_class").diagnose().notes
    assert note.startswith("__main__.roomy.entries is still filling.")
    assert re.search(r"about 2\.[12] MB", note)


def test_a_function_that_also_removes_is_pointed_out(start, python):
    (finding,) = start(python, *leaking("unseen_limit")).diagnose().findings
    (removes,) = (each.text for each in finding.evidence if each.topic == "removes at")
    assert removes.startswith(line_to_blame("unseen_limit") + ".")


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("labels", "small, fixed set"),
        ("figures", "plt.close(figure)"),
        ("arrays", "its latest part"),
        ("views", "copy()"),
    ],
)
def test_a_leak_inside_a_library_gets_the_users_line_and_its_own_fix(start, name, fix):
    (finding,) = start(sys.executable, LIBRARY_LEAKS, name).diagnose().findings
    assert str(finding.source) == line_marked(LIBRARY_LEAKS, name)
    assert fix in finding.advice.fix


def test_the_users_own_list_in_a_librarys_cache_is_not_put_down_to_the_library(start):
    (finding,) = start(sys.executable, LIBRARY_LEAKS, "lists").diagnose().findings
    assert finding.advice.cause.startswith("Items are added to a list in ")


@pytest.mark.parametrize("name", ["cachetools", "weighted", "templates", "pages", "columns", "cursors"])
def test_a_library_that_is_still_filling_up_to_its_limit_is_clean(start, name):
    diagnosis = start(sys.executable, LIBRARY_LEAKS, name).diagnose()
    assert (diagnosis.verdict, diagnosis.findings) == ("clean", [])
    assert "is still filling" in diagnosis.notes[0]


def test_a_fingerprint_survives_another_run_and_a_shift_of_lines(start, each_release, tmp_path):
    (tmp_path / "workload.py").symlink_to(SCENARIOS / "workload.py")
    for script in SCENARIOS.glob("leaking_*.py"):
        (tmp_path / script.name).write_text("\n" * 7 + script.read_text())

    def fingerprint(script, name, rounds):
        return start(each_release, script, name).diagnose(rounds).findings[0].fingerprint

    names = ("chain", "closure", "inner_function")
    first = [fingerprint(script_of(name), name, 3) for name in names]
    assert [fingerprint(tmp_path / script_of(name).name, name, 4) for name in names] == first
    assert len(set(first)) == len(names)
