"""Watchpoints give the line that a comment in the program marks."""

import os
import sys

import pytest
from harness import TARGETS, line_marked
from interpreters import FREE_THREADED, ONE_OF_EACH
from watching import measure

from leakhunt.heap.stacks import Act

WATCHED = TARGETS / "watched.py"
WITH_GIL = {name: python for name, python in ONE_OF_EACH.items() if name not in FREE_THREADED}
# Each leak, and a part of its path.
ADDED = {
    "helpers": "by_route",
    "default_dict": "tallies",
    "partial": "handed_on",
    "threads": "jobs",
    "new_threads": "spawned",
    "stream": "transcript",
    "coroutine": "replies",
    "what_stays": "sessions",
    "what_stays_listed": "pending",
}
REPLACED = {
    "attribute": "log.text",
    "slot": "chain.head",
    "module_global": "TEXTE_ÉTÉ",
    "cell": "cell",
    "local": "local",
}
# Each leak of leaky.c, its kind, what is seen of it, and the C function that does that.
OF_EXTENSION = {
    "lost_reference": ("refcount", Act.COUNTED, "measure"),
    "lost_malloc": ("native", Act.MADE, "checksum"),
    "static_table": ("native", Act.MADE, "remember"),
    "static_objects": ("retained", Act.MADE, None),
    "no_traverse": ("uncollectable", Act.MADE, "owned_new"),
    "tp_del": ("uncollectable", Act.ADDED, None),
}


def assert_measured(findings, leaks, act):
    by_leak = {name: next(each for each in findings if part in each.path) for name, part in leaks.items()}
    seen = {name: (each.source_basis, str(each.source), each.stacks[0].act) for name, each in by_leak.items()}
    assert seen == {name: ("measured", line_marked(WATCHED, name), act) for name in leaks}
    return by_leak


def test_the_line_that_adds_to_a_container(start, each_release):
    target = start(each_release, WATCHED, *ADDED)
    found = assert_measured(measure(target.pid, len(ADDED), hits=20), ADDED, Act.ADDED)
    assert [frame.function for frame in found["helpers"].stacks[0].frames] == ["put", "helpers", "<module>"]
    often, seldom = found["threads"].stacks
    assert (str(seldom.source), often.share + seldom.share) == (
        line_marked(WATCHED, "threads, seldom"),
        pytest.approx(1),
    )
    # Each makes one addition in six.
    assert min(found[name].stacks[0].share for name in ("what_stays", "what_stays_listed")) > 0.6


def test_the_line_that_replaces_a_value(start, each_release):
    assert_measured(measure(start(each_release, WATCHED, *REPLACED).pid, len(REPLACED)), REPLACED, Act.REPLACED)


@pytest.mark.parametrize("interpreter", WITH_GIL.values(), ids=list(WITH_GIL))
def test_the_line_for_each_leak_of_an_extension(start, extension, interpreter):
    findings = measure(
        start(interpreter, WATCHED, *OF_EXTENSION, env=extension(interpreter)).pid, len(OF_EXTENSION), hits=3
    )
    by_line = {str(each.stacks[0].source): each for each in findings if each.stacks}
    assert by_line.keys() == {line_marked(WATCHED, name) for name in OF_EXTENSION}
    for name, (kind, act, function) in OF_EXTENSION.items():
        finding = by_line[line_marked(WATCHED, name)]
        native = [frame.function for frame in finding.stacks[0].frames if frame.filename.endswith("leaky.so")]
        assert (finding.kind, finding.stacks[0].act, native[-1:]) == (kind, act, [function] if function else [])
        assert not function or [package.name for package in finding.packages] == ["leaky"]
    lost = by_line[line_marked(WATCHED, "lost_reference")]
    assert str(lost.stacks[-1].source) == line_marked(WATCHED, "lost_reference, made")
    assert "C code in leaky takes a reference to these str objects" in lost.advice.cause


@pytest.mark.parametrize(("name", "act"), [("lost_large_reference", Act.COUNTED), ("lost_malloc_in_threads", Act.MADE)])
def test_an_object_too_large_for_pymalloc_and_a_thread_for_each_request(start, extension, name, act):
    finding, *_ = measure(start(sys.executable, WATCHED, name, env=extension(sys.executable)).pid, hits=3)
    assert (str(finding.source), finding.stacks[0].act) == (line_marked(WATCHED, name), act)


def test_the_line_in_a_greenlet(start):
    (finding,) = measure(start(os.environ.get("LEAKHUNT_TEST_GEVENT", sys.executable), WATCHED, "green").pid)
    assert (finding.source_basis, str(finding.source)) == ("measured", line_marked(WATCHED, "green"))
