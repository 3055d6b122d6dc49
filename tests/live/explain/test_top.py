"""`top` on real processes: like holders, the inside of one, and a master with its workers."""

import shutil
import subprocess
import sys

import psutil
import pytest
from harness import QUICKLY, TARGETS, leakhunt, leakhunt_json, line_marked
from other_tools import program

from leakhunt.explain.selection import select
from leakhunt.explain.threads import thread_stacks
from leakhunt.explain.top import Listing

SPELLINGS = TARGETS / "spellings.py"
TENANTS = """
SESSIONS = {f"tenant{n}": [bytes(60_000 if n == 7 else 2000) for _ in range(100)] for n in range(10)}
print("ready", flush=True)
input()
"""


def by_path(rows):
    return {row["path"]: row for row in rows}


def test_a_holder_is_opened_with_its_keys_only_if_values_are_asked_for(start):
    target = start(sys.executable, "-c", TENANTS)
    top = leakhunt_json("top", target.pid, "__main__.SESSIONS", "--values", "-n", 3)
    largest = top["holders"][0]
    assert (largest["path"], top["opened"]["children"], len(top["holders"])) == ("__main__.SESSIONS['tenant7']", 10, 3)
    assert largest["bytes"] == 100 * sys.getsizeof(bytes(60_000)) + sys.getsizeof([0 for _ in range(100)])
    assert (top["types"][0]["name"], top["types"][0]["count"]) == ("bytes", 1000)

    text = leakhunt("top", target.pid, "SESSIONS").stdout
    assert "tenant" not in text
    assert f"{largest['address']:#x}" in text
    assert leakhunt_json("top", target.pid, hex(largest["address"]))["opened"]["bytes"] == largest["bytes"]
    assert "--values" in leakhunt("why", target.pid, largest["path"], status=3).stderr


def test_like_holders_are_added_up(start):
    heap = start(sys.executable, SPELLINGS).heap()
    outputs, histories, *_ = Listing(heap).whole(10).holders
    assert (outputs.path, outputs.count) == ("__main__.*", 40)
    assert outputs.bytes == 30 * sys.getsizeof(bytes(300_000)) + 10 * sys.getsizeof(bytes(3000))
    assert histories.path.startswith("thread -> work() -> local 'history'")
    assert (histories.count, histories.bytes // 400_000) == (3, 3)


def test_many_holders_are_opened_by_what_they_hold(start):
    heap = start(sys.executable, SPELLINGS).heap()
    top = Listing(heap).inside(select(heap, "AUDIT[*]"), 10)
    (receipts,) = top.holders
    assert (receipts.path, receipts.count) == ("__main__.AUDIT[*].receipt", 50)
    assert (top.opened.count, receipts.bytes) == (50, 50 * sys.getsizeof(bytes(1000)))


def test_each_thread_has_its_function_and_line(start, any_python, method):
    stacks = thread_stacks(start(any_python, SPELLINGS).heap(method=method))
    places = {f"{each.users.filename}:{each.users.line}" for each in stacks if each.users.function == "work"}
    # A thread that has said that it has started may not have gone on to wait yet.
    assert places <= {line_marked(SPELLINGS, "waits"), line_marked(SPELLINGS, "has started")}
    assert sum(each.threads for each in stacks if each.users.function == "work") == 3
    assert (stacks[0].frames[-1].function, stacks[0].frames[-1].line) == (
        "<module>",
        len(SPELLINGS.read_bytes().splitlines()),
    )


@pytest.fixture
def family(start):
    master = start(sys.executable, SPELLINGS)
    return master.pid, master.ask("fork_workers")


def test_top_covers_the_workers_and_counts_what_they_inherited_once(family):
    master, workers = family
    top = leakhunt_json("top", master)
    holders = by_path(top["holders"])
    assert (holders["__main__.PRIVATE"]["bytes"] // 10**6, sorted(holders["__main__.PRIVATE"]["pids"])) == (
        80,
        sorted(workers),
    )
    assert (holders["__main__.PRELOADED"]["bytes"] // 10**6, holders["__main__.PRELOADED"]["pids"]) == (60, [master])
    assert [each["pid"] for each in top["processes"]] == [master, *sorted(workers)]
    alone = leakhunt_json("top", master, "--alone")
    assert "__main__.PRIVATE" not in by_path(alone["holders"])
    # Besides its 40 MB, a worker has copied the few pages that it wrote to.
    assert top["rss"] == pytest.approx(alone["rss"] + 80e6, abs=10e6)
    assert top["bytes"] == pytest.approx(alone["bytes"] + 80e6, abs=1e6)

    assert leakhunt_json("top", master, "PRIVATE[*]")["opened"]["count"] == 80
    why = leakhunt("why", master, "__main__.PRIVATE[*]")
    assert "40 x bytes" in why.stdout
    assert any(f"process {pid}" in why.stderr for pid in workers)


def test_memory_covers_the_workers_and_its_rows_add_up(family):
    master, workers = family
    own = psutil.Process(master).memory_info().rss
    memory = leakhunt_json("memory", master)
    assert memory["rss"] == pytest.approx(own + 80e6, abs=10e6)
    assert sum(row["bytes"] for row in memory["rows"]) + memory["unexplained"] == memory["rss"]
    assert all(each["private"] >= 40e6 for each in memory["processes"][1:])
    text = leakhunt("memory", master).stdout
    assert "counting shared pages once" in text
    assert all(str(pid) in text for pid in workers)


def test_a_launcher_that_is_not_python_is_no_worker(start, tmp_path):
    """As with PyInstaller, it has the same name as the Python that it starts."""
    (tmp_path / "bin").mkdir()
    launcher, python = tmp_path / "app", tmp_path / "bin" / "app"
    shutil.copy(program("sh"), launcher)
    python.symlink_to(sys._base_executable)
    busy = "import time; print('ready', flush=True)\nfor _ in range(6000): time.sleep(0.01); sum(range(9999))"
    target = start(launcher, "-c", '"$@"; true', "sh", python, "-c", busy, stderr=subprocess.DEVNULL)
    (child,) = psutil.Process(target.pid).children()
    try:
        hunt = leakhunt_json("hunt", target.pid, "--rounds", 3, *QUICKLY, status=None)
        top = leakhunt_json("top", target.pid)
    finally:
        child.kill()
    assert {each["pid"] for each in hunt["snapshots"]} == {child.pid}
    assert not [note for note in hunt["notes"] if "ended before" in note]
    assert [(each["name"], each["is_read"]) for each in top["processes"]] == [("app", False), ("app", True)]
