"""The Python API, in this process and at a prompt."""

import asyncio
import gc
import subprocess
import sys
from dataclasses import replace

import pytest

import leakhunt
from leakhunt.diagnose.verdict import Investigation
from leakhunt.heap import file

registry = []


class Node:
    def __init__(self, parent=None):
        self.parent, self.children = parent, []
        if parent:
            parent.children.append(self)


@pytest.fixture(autouse=True)
def empty_registry():
    yield
    registry.clear()
    gc.collect()


def test_importing_the_package_loads_no_numpy():
    subprocess.run([sys.executable, "-c", "import leakhunt, sys; assert 'numpy' not in sys.modules"], check=True)


def test_why_names_every_holder_and_none_of_its_own():
    node = Node()
    registry.append(node)
    first, second = leakhunt.why(node).paths
    assert first == "test_api.registry[*]"
    assert second.endswith("local 'node'")
    in_a_dead_cycle = leakhunt.why(Node(Node()))
    assert not in_a_dead_cycle


@pytest.mark.parametrize("namespace", ["{}", "{'__module__': property()}"], ids=["no module", "a proxy"])
def test_why_takes_a_class_that_names_no_module(namespace):
    kind = eval(f"type('Generated', (), {namespace})", {})
    registry.append(kind())
    assert [group.path for group in leakhunt.snapshot().why(kind)] == ["test_api.registry[*]"]


@pytest.mark.parametrize("make", [Node, dict], ids=["with weak references", "without"])
def test_watch(make):
    registry.append(make())
    held, freed = leakhunt.watch(registry[0]), leakhunt.watch(make())
    freed.assert_gone()
    with pytest.raises(leakhunt.LeakError, match=r"is held by\n  test_api.registry\[\*\]$"):
        held.assert_gone()


def test_watching_a_method_watches_its_instance():
    node = Node()
    with pytest.raises(leakhunt.LeakError, match="local 'node'"):
        leakhunt.watch(node.__init__).assert_gone()


def test_a_callable_that_leaks_fails_and_a_healthy_one_passes():
    leakhunt.assert_no_leaks(lambda: Node(Node()))
    with pytest.raises(leakhunt.LeakError) as raised:
        leakhunt.assert_no_leaks(lambda: registry.append(Node()))
    assert [leak.holder for leak in raised.value.leaks] == ["test_api.registry"]
    assert raised.value.leaks[0].finding["kind"] == "retained"
    assert gc.get_freeze_count() == 0


def test_a_snapshot_of_itself_does_not_take_its_own_buffers_for_lost():
    program = """if True:
        import os
        from leakhunt.capture.attach import take_snapshot
        from leakhunt.heap.graph.analysis import Heap
        from leakhunt.heap.graph.paths import UNOWNED
        snapshot = take_snapshot(os.getpid())
        paths = Heap(snapshot).paths
        large = (~snapshot.is_object & (snapshot.size > 100_000)).nonzero()[0]
        assert len(large) and UNOWNED not in [paths.parent_edge[paths.ancestry(block)[0]] for block in large]
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def test_lost_memory_that_no_line_has_must_show_in_a_second_series_of_snapshots():
    """Each series is spooled to a file with no name, which is how the program counts them."""
    program = """if True:
        import ctypes, itertools, os, sys, tracemalloc, leakhunt
        malloc, spools, has_been_traced = ctypes.CDLL(None).malloc, [], False
        is_unnamed = lambda flags: flags & os.O_TMPFILE == os.O_TMPFILE
        sys.addaudithook(lambda event, given: event == "open" and is_unnamed(given[2]) and spools.append(None))

        def step():
            global has_been_traced
            has_been_traced |= tracemalloc.is_tracing()
            if not has_been_traced:
                malloc(1000)

        leakhunt.assert_no_leaks(step)
        assert len(spools) == 2
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def test_another_tracer_goes_on_after_a_line_is_measured():
    program = """if True:
        import sys, leakhunt
        kept, lines = [], set()
        def trace(frame, event, _):
            if frame.f_code.co_name == "main":
                lines.add(frame.f_lineno)
                return trace
        def main():
            try:
                for _ in leakhunt.repeats():
                    kept.append(bytes(100))
            except leakhunt.LeakError as error:
                return error.leaks[0].finding
        sys.settrace(trace)
        finding = main()
        print(finding["source"], finding["source_basis"], 13 in lines, sys.gettrace() is trace)
    """
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert printed.stdout.split() == ["<string>:11", "measured", "True", "True"], printed.stderr


def test_a_loop_may_await_and_what_a_local_keeps_is_a_leak():
    async def serve():
        with pytest.raises(leakhunt.LeakhuntError, match="An event loop is running"):
            leakhunt.assert_no_leaks(serve)
        replies = []
        for _ in leakhunt.repeats():
            replies.append(await asyncio.sleep(0, Node()))

    with pytest.raises(leakhunt.LeakError, match="local 'replies'"):
        asyncio.run(serve())


def test_a_local_that_leaks_is_not_lost_in_what_the_stacks_gain_by_chance(monkeypatch):
    """Now and then a series charges all that a thread has to the thread. This makes each of them do so."""
    conclude = Investigation.conclude

    def at_the_thread(investigation):
        diagnosis = conclude(investigation)
        paths = diagnosis.histories[0].heap.paths
        moved = [
            replace(each, holders=paths.ancestry(each.holders[0])[:1], path="thread", identity="thread")
            for each in diagnosis.findings
            if each.kind == "retained" and each.path.startswith("thread")
        ]
        return replace(diagnosis, findings=moved)

    monkeypatch.setattr(Investigation, "conclude", at_the_thread)
    replies = []
    with pytest.raises(leakhunt.LeakError, match="local 'replies'"):
        for _ in leakhunt.repeats():
            replies.append(Node())


def test_a_block_may_import_and_assign_but_not_store():
    with leakhunt.no_leaks():
        import xmlrpc.client  # noqa: F401

        table = [bytes(1000) for _ in range(100)]
    with pytest.raises(leakhunt.LeakError, match=r"test_api\.registry"), leakhunt.no_leaks():
        registry.extend(bytes(1000) for _ in table)


@pytest.mark.parametrize("wrap", [lambda body: body, lambda body: (1, body)], ids=["bare", "wrapped"])
def test_a_block_may_not_store_what_has_the_address_of_an_older_object(wrap):
    """Storing the older object itself is the one sure way to get its address, and is a leak too."""
    bodies = [bytes(1_000_000)]
    with pytest.raises(leakhunt.LeakError, match=r"test_api\.registry"), leakhunt.no_leaks():
        registry.append(wrap(bodies.pop()))


def test_a_block_may_let_go_of_what_was_stored_before():
    global current
    current = bytes(1_000_000)
    registry.append(current)
    with leakhunt.no_leaks():
        del current


def test_no_cycles():
    with leakhunt.no_cycles():
        Node()
    with pytest.raises(leakhunt.LeakError, match=r"Make Node\.parent a weak reference"), leakhunt.no_cycles():
        Node(Node())
    assert gc.isenabled()


def test_a_snapshot_leaves_out_earlier_ones_and_can_be_saved(tmp_path):
    earlier = leakhunt.snapshot()
    earlier.holders()
    registry.extend(Node() for _ in range(50))
    now = leakhunt.snapshot()
    largest = now.why(Node)[0]
    assert (largest.path, largest.objects) == ("test_api.registry[*]", 50)
    assert repr(now.why(Node)).startswith("50 x test_api.Node\n\n  test_api.registry[*]\n  50 objects retaining")
    assert not [total for total in now.types(10_000) if total.name.startswith("leakhunt.")]
    assert not [holder for holder in now.holders(100) if "earlier" in holder.path]
    assert not [group for group in now.why("contextlib.ExitStack", 100) if "capture() -> local" in group.path]
    now.save(tmp_path / "now.leakhunt")
    assert file.load(tmp_path / "now.leakhunt").of_types("test_api.Node").sum() >= 50


@pytest.mark.parametrize("start", ["", "breakpoint()\n"], ids=["REPL", "pdb"])
def test_at_a_prompt(start):
    typed = f"import leakhunt\nitems = [bytearray(9)]\n{start}leakhunt.why(items[0])\n"
    output = subprocess.run([sys.executable, "-i"], input=typed, capture_output=True, text=True).stdout
    assert [line for line in output.splitlines() if line.startswith("  ")] == ["  __main__.items[*]"]
