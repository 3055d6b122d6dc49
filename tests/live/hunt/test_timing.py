"""How long a hunt watches, and what it makes of programs that do not leak evenly."""

import sys

import pytest
from harness import QUICKLY, TARGETS, leakhunt, leakhunt_json

from leakhunt.heap import file

PACED = TARGETS / "paced.py"
VERY_QUICKLY = ["--every", "200ms"]


def seconds_watched(document):
    return document["snapshots"][-1]["time"] - document["snapshots"][0]["time"]


def test_lengths_are_sampled_in_each_release(start, each_release, tmp_path):
    target = start(each_release, PACED, "even")
    (finding,) = leakhunt_json("hunt", target.pid, *QUICKLY, "--rounds", 3, "--save", tmp_path, status=1)["findings"]
    assert "added and none removed" in str(finding["evidence"])
    last = file.load(max(tmp_path.iterdir()))
    (row, *_) = last.lengths[last.lengths["added"] > 0][::-1]
    (holder,) = (last.address == row["address"]).nonzero()[0]
    assert 0.8 * len(last.edges(holder)) < row["least"] < 1.5 * len(last.edges(holder))


def test_bursts_are_a_leak_and_the_saved_hunt_says_the_same(start, tmp_path):
    hunted = leakhunt_json(
        "hunt", start(sys.executable, PACED, "bursts").pid, *VERY_QUICKLY, "--save", tmp_path, status=1
    )
    assert len(hunted["snapshots"]) <= 12
    saved = leakhunt_json("report", tmp_path, status=1)
    for document in (hunted, saved):
        assert [finding["path"] for finding in document["findings"]] == ["__main__.kept[*]"]
    assert saved["findings"][0]["bytes_per_second"] == hunted["findings"][0]["bytes_per_second"]


def test_an_idle_process_is_inconclusive_and_its_largest_holder_is_diagnosed(start):
    document = leakhunt_json("hunt", start(sys.executable, PACED, "idle").pid, *VERY_QUICKLY, status=3)
    first = document["findings"][0]
    assert (first["path"], first["suspect"], "idle" in document["notes"][0]) == ("__main__.kept[*]", True, True)


def test_given_a_time_a_quiet_hunt_uses_it_all_and_takes_few_snapshots(start):
    document = leakhunt_json("hunt", start(sys.executable, PACED, "busy").pid, "--every", "50ms", "--for", "8s")
    assert document["verdict"] == "clean" and seconds_watched(document) > 7
    assert len(document["snapshots"]) <= 14


def test_a_proved_leak_ends_a_long_hunt(start):
    leakhunt("hunt", start(sys.executable, PACED, "even").pid, *QUICKLY, "--for", "8h", status=1)


@pytest.mark.parametrize("name", ["hidden", "threads"])
def test_memory_that_grows_in_step_with_a_holder_is_part_of_its_finding(start, name):
    document = leakhunt_json("hunt", start(sys.executable, PACED, name).pid, *QUICKLY, status=1)
    (finding,) = document["findings"]
    assert finding["kind"] == "retained" and "in step" in str(finding["evidence"])
    assert finding["bytes_per_second"] == pytest.approx(document["rss_bytes_per_second"], rel=0.4)


def test_an_ignored_leak_is_only_noted(start, tmp_path):
    options = ["--rounds", 5, *VERY_QUICKLY, "--save", tmp_path]
    document = leakhunt_json("hunt", start(sys.executable, PACED, "even").pid, *options, "--ignore", "__main__.kept*")
    assert (document["verdict"], document["findings"]) == ("clean", [])
    assert document["notes"][0].startswith("Ignored: __main__.kept[*]")
    (finding,) = leakhunt_json("report", tmp_path, "--ignore", "other*", status=1)["findings"]
    assert leakhunt_json("report", tmp_path, "--ignore", finding["fingerprint"])["verdict"] == "clean"


def test_run_waits_out_slow_imports():
    command = ["--", sys.executable, PACED, "slow_start"]
    assert leakhunt_json("run", *QUICKLY, "--rounds", 4, *command)["verdict"] == "clean"


def test_for_and_rounds_exclude_each_other():
    assert "not both" in leakhunt("hunt", 1, "--for", "1m", "--rounds", 3, status=2).stderr
