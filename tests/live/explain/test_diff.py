"""`diff` on real processes."""

import sys

from harness import TARGETS, TESTS, leakhunt, leakhunt_json

SPELLINGS = TARGETS / "spellings.py"


def count_of(document, name):
    return next(each["count"] for each in document["types"] if each["name"] == name)


def test_a_file_and_a_process_differ_by_exactly_what_was_added(start, tmp_path):
    target, before = start(sys.executable, SPELLINGS), tmp_path / "before.leakhunt"
    leakhunt("snapshot", target.pid, "-o", before)
    target.ask("add_orders 1234")
    grown = leakhunt_json("diff", before, target.pid)
    assert (count_of(grown, "__main__.Order"), grown["holders"][0]["path"]) == (1234, "__main__.AUDIT")
    assert grown["holders"][0]["bytes"] > 1234 * 1000
    assert "verdict" not in grown
    shrunk = leakhunt_json("diff", target.pid, before)
    assert (count_of(shrunk, "__main__.Order"), shrunk["holders"][0]["bytes"]) == (-1234, -grown["holders"][0]["bytes"])
    assert "No holder and no type differs" in leakhunt("diff", before, before).stdout


def test_a_fresh_process_is_compared_with_an_old_one(start):
    fresh, old = start(sys.executable, SPELLINGS), start(sys.executable, SPELLINGS)
    old.ask("add_orders 500")
    holders, types = leakhunt("diff", fresh.pid, old.pid).stdout.split("By holder")[1].split("By type")
    assert holders.splitlines()[2].endswith("__main__.AUDIT")
    assert any("+500 " in line and line.endswith("__main__.Order") for line in types.splitlines())


def test_a_file_of_the_first_release_is_compared_with_todays(start):
    released = TESTS / "formats" / "snapshot-1"
    changes = leakhunt_json("diff", released, start(sys.executable, SPELLINGS).pid, "-n", 100)
    assert "__main__.*" in [each["path"] for each in changes["holders"]]
