"""`leakhunt check`, in real processes."""

import json
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from leakhunt import units
from leakhunt.diagnose.finding import fingerprint_of
from leakhunt.gate.policy.baseline import Baseline, KnownLeak

JOBS = """\
import argparse, asyncio, ctypes, functools, itertools, os, queue, sys, threading, time, zlib

kept, serial, waiting = [], itertools.count(), set()
SIZE = int(os.environ.get("SIZE", 2000))
libc = ctypes.CDLL(None)

def leak():
    print("noise")
    kept.append(bytes(SIZE))

@functools.lru_cache(maxsize=20)
def page(number):
    return bytes(100_000)

def healthy():
    page(next(serial))
    bytearray(5_000_000)

latest, MOST, backlog = [], 10_000, queue.Queue(10_000)

def fill_a_list_with_a_limit():
    latest.append(bytes(SIZE))
    if len(latest) > MOST:
        del latest[0]

def fill_a_queue():
    backlog.put(bytes(SIZE))

async def abandon_a_task():
    waiting.add(asyncio.create_task(asyncio.Event().wait()))

async def leave_a_task_asleep():
    asyncio.create_task(asyncio.sleep(3600))

journal = bytearray(100_000)

def add_to_a_large_buffer():
    journal.extend(bytes(100))

orders, replies = queue.SimpleQueue(), queue.SimpleQueue()

def hold_more_and_more():
    for number in itertools.count():
        bytes(1_000_000 + SIZE * number), replies.put(None), orders.get()

def grow_a_value_in_use():
    if not next(serial):
        threading.Thread(target=hold_more_and_more, daemon=True).start()
    replies.get(), orders.put(None)
    while replies.empty():
        os.sched_yield()

def leak_and_grow_a_value_in_use():
    leak(), grow_a_value_in_use()

def leak_and_change_this_file():
    leak()
    os.utime(__file__, (time.time() + 60,) * 2)

def main():
    argparse.ArgumentParser().parse_args()

def lose_a_block():
    libc.malloc(3000)

def leave_a_file_open():
    kept.append(open(__file__))

def leave_a_thread_waiting():
    threading.Thread(target=threading.Event().wait, daemon=True).start()

def keep_a_compressor():
    kept.append(zlib.compressobj())

def feed_a_call_that_collects():
    if not next(serial):
        threading.Thread(target=eval(os.environ["COLLECT"]), args=[iter(orders.get, None)], daemon=True).start()
    orders.put(os.urandom(SIZE))
    while not orders.empty():
        os.sched_yield()

def give_up():
    sys.exit(0)

def needs(argument):
    pass

def generate():
    yield
"""


@pytest.fixture
def check(tmp_path):
    (tmp_path / "jobs.py").write_text(JOBS)

    def run(*words, **variables):

        environment = {name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")}
        command = [sys.executable, "-m", "leakhunt", "check", *words]
        return subprocess.run(command, cwd=tmp_path, env=environment | variables, capture_output=True, text=True)

    return run


def page_content(path):
    return json.loads(re.search(r'type="application/json"[^>]*>(.*?)</script>', path.read_text(), re.DOTALL)[1])


@pytest.mark.parametrize("name", ["fill_a_list_with_a_limit", "fill_a_queue"])
def test_a_container_that_is_filling_up_to_its_limit_passes(check, name):
    done = check(f"jobs:{name}")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_leak_is_reported_in_every_format(check, tmp_path):
    summary = tmp_path / "summary.md"
    summary.write_text("earlier\n")
    actions = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    done = check("jobs:leak", "--json", "--junit", "out/junit.xml", "--markdown", str(summary), **actions)
    document = json.loads(done.stdout)
    (finding,) = document["findings"]
    assert (done.returncode, document["schema"], document["verdict"]) == (1, 1, "leak")
    assert (finding["kind"], finding["path"]) == ("retained", "jobs.kept[*]")
    assert finding["source"].endswith("jobs.py:9")
    assert (finding["source_text"], finding["source_basis"]) == ("kept.append(bytes(SIZE))", "measured")
    assert 2000 <= finding["bytes_per_run"] <= 2100
    assert {"pid", "objects", "rss", "pause_ms"} <= set(document["snapshots"][0])
    assert "::error title=Leak in jobs%3Aleak,file=jobs.py,line=9::LEAK" in done.stderr
    assert "jobs.kept[*]" in ElementTree.parse(tmp_path / "out/junit.xml").find("*/*/failure").get("message")
    assert summary.read_text().startswith("earlier\n## leakhunt: 1 failed")


def test_budgets_apply_to_healthy_code_too(check):
    assert check("jobs.py:healthy", "--max-retained", "3MB", "--max-peak", "6 MB").returncode == 0
    done = check("jobs.py:healthy", "--max-retained", "1MB", "--max-peak", "4MiB", "--json")
    document = json.loads(done.stdout)
    peak, retained = document["budgets"]
    assert (done.returncode, document["verdict"], peak["ok"], retained["ok"]) == (1, "clean", False, False)
    assert 5_000_000 < peak["bytes"] < 5_200_000
    assert 2_000_000 < retained["bytes"] < 2_300_000


def test_a_main_sees_none_of_leakhunts_arguments_and_a_report_may_go_to_a_pipe(check):
    done = check("jobs.py:main", "--markdown", "/dev/stdout")
    assert (done.returncode, "## leakhunt: 1 clean" in done.stdout) == (0, True)


def test_a_function_that_raises_leaves_no_earlier_report_standing(check, tmp_path):
    (tmp_path / "junit.xml").write_text("earlier")
    assert check("jobs:give_up", "--junit", "junit.xml").returncode == 3
    assert "raised SystemExit" in (tmp_path / "junit.xml").read_text()


@pytest.mark.parametrize(("size", "status"), [("100", 0), ("5000", 1)])
def test_a_value_that_a_call_has_in_hand_must_grow_fast_to_count(check, size, status):
    done = check("jobs:grow_a_value_in_use", SIZE=size)
    assert (done.returncode, "in use by hold_more_and_more()" in done.stdout) == (status, bool(status)), done.stdout


def test_the_page_has_the_findings_of_the_json(check, tmp_path):
    """The value in use grows too little per run to count, though by a lot per second."""
    done = check("jobs:leak_and_grow_a_value_in_use", "--json", "--html", "page.html", SIZE="100")
    (in_json,), (on_page,) = json.loads(done.stdout)["findings"], page_content(tmp_path / "page.html")["findings"]
    assert on_page["path"] == in_json["path"] == "jobs.kept[*]"
    assert on_page["heading"].startswith(f"+{units.rate(in_json['bytes_per_second'])}")


def test_a_line_is_not_quoted_from_a_file_that_changed_after_the_start(check):
    (changed,) = json.loads(check("jobs:leak_and_change_this_file", "--json").stdout)["findings"]
    assert (changed["source"].endswith("jobs.py:9"), changed["source_text"]) == (True, None)


def test_a_leak_has_no_rate_by_the_clock(check):
    shown = check("jobs:leave_a_thread_waiting").stdout
    assert "B of this is their stacks" in shown and "/min" not in shown, shown


@pytest.mark.parametrize(("function", "is_native"), [("keep_a_compressor", True), ("leak", False)])
def test_what_a_cut_frees_says_if_it_leaves_out_native_memory(check, function, is_native):
    shown = check(f"jobs:{function}").stdout
    assert ("Emptying it frees" in shown, "native memory is not counted" in shown) == (True, is_native), shown


@pytest.mark.parametrize("collect", ["list", "tuple", "dict.fromkeys"])
def test_a_container_that_only_a_c_call_holds_is_a_leak(check, collect):
    (finding,) = json.loads(check("jobs:feed_a_call_that_collects", "--json", COLLECT=collect).stdout)["findings"]
    assert finding["path"].startswith("native stacks -> ")
    assert finding["bytes_per_run"] == pytest.approx(2041, rel=0.05)


def test_growth_within_its_budget_passes(check):
    done = check("jobs:leak", "--max-growth", "3kB")
    assert (done.returncode, "WITHIN BUDGET  +2.0 kB per run" in done.stdout) == (0, True)


def test_a_known_leak_fails_once_it_is_past_the_tolerance(check, tmp_path):
    known = KnownLeak("retained", "jobs.kept", {"jobs:leak": 2041})
    Baseline({fingerprint_of(known.kind, known.holder): known}).save(tmp_path / "known.json")
    done = check("jobs:leak", "--baseline", "known.json", SIZE="3000")
    assert (done.returncode, "GROWN LEAK  +3.0 kB" in done.stdout, "2.0 kB per run" in done.stdout) == (1, True, True)


@pytest.mark.parametrize(
    ("function", "kind", "holder"),
    [
        ("abandon_a_task", "retained", "jobs.waiting"),
        ("leave_a_task_asleep", "retained", "the event loop._scheduled"),
        ("add_to_a_large_buffer", "retained", "jobs.journal"),
        ("lose_a_block", "native", "memory leaked by jobs.lose_a_block"),
        ("leave_a_file_open", "retained", "jobs.kept"),
    ],
)
def test_other_kinds_of_leak(check, function, kind, holder):
    findings = json.loads(check(f"jobs:{function}", "--json").stdout)["findings"]
    assert [(finding["kind"], finding["holder"]) for finding in findings] == [(kind, holder)]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["jobs"], 2, "names no function"),
        (["chores:run"], 2, "There is no module chores"),
        (["jobs:leek"], 2, "jobs has no leek"),
        (["jobs:needs"], 2, "cannot be called with no arguments"),
        (["jobs:generate"], 2, "Calling a generator runs none of it"),
        (["jobs:leak", "--max-peak", "ten"], 2, "'ten' is not a size"),
        (["jobs:leak", "--baseline", "jobs.py", "--update-baseline"], 2, "is damaged"),
        (["jobs:give_up"], 3, "raised SystemExit"),
    ],
)
def test_what_cannot_be_checked_never_passes(check, tmp_path, words, status, message):
    done = check(*words)
    assert (done.returncode, message in done.stderr) == (status, True)
    assert (tmp_path / "jobs.py").read_text() == JOBS
