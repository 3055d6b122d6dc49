"""The reader of Ruby's heap dumps, on the dumps of a real Ruby."""

import functools
import json
import os
import re
import subprocess

import pytest
from harness import TARGETS, leakhunt, leakhunt_json
from other_tools import chromium, program, visiting


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    """Gives three dumps, and what GC.stat said at the last."""
    ruby = program("ruby")

    @functools.cache
    def dump(*options):
        folder = tmp_path_factory.mktemp("ruby")
        output = subprocess.check_output([ruby, TARGETS / "leaking.rb", folder, *options], timeout=120)
        return sorted(folder.iterdir()), json.loads(output.splitlines()[-1])

    return dump


def test_three_dumps_name_the_holders_class(dumps):
    files, _ = dumps()
    document = leakhunt_json("report", *reversed(files), status=1)
    (finding,) = document["findings"]
    assert finding["path"].startswith("Shop -> Shop::Ledger -> Array -> Order")
    assert "Shop::Ledger" in finding["cause"]
    assert {"name": "Order", "objects": 6000, "bytes": 6000 * 40} in finding["by_type"]
    assert document["seconds_left"] is None


def test_the_cured_script_is_clean(dumps):
    assert leakhunt_json("report", *dumps("fixed")[0])["verdict"] == "clean"


def test_a_string_that_grows_within_its_capacity_is_found(dumps):
    (finding,) = leakhunt_json("report", *dumps("fixed", "buffer")[0], status=1)["findings"]
    assert finding["path"] == "Object -> String"


def test_a_header_gives_the_time_and_the_version(dumps):
    files, _ = dumps("header", "full")
    for path in files:
        os.utime(path, (0, 0))
    (finding,) = leakhunt_json("report", *files, status=1)["findings"]
    assert finding["bytes_per_second"] == pytest.approx(finding["bytes"] / 3 / 60, rel=0.02)
    assert re.search(r"Ruby \d+\.\d+", leakhunt("top", files[0]).stdout)


@pytest.mark.parametrize("options", [(), ("header", "full")])
def test_slots_and_pages_agree_with_gc_stat(dumps, options):
    files, stat = dumps(*options)
    pages = leakhunt_json("memory", files[-1])["pages"]
    count, live, garbage, free = (
        sum(each[name] for each in pages) for name in ("pages", "live_slots", "garbage_slots", "free_slots")
    )
    before, after = stat["before"], stat["after"]
    # GC.stat's live slots are all that are taken, and dump_all itself takes a few.
    assert before["heap_live_slots"] <= live + garbage <= after["heap_live_slots"] <= before["heap_live_slots"] + 20
    assert live == pytest.approx(after["heap_marked_slots"], rel=0.002)
    assert {each["page_size"] for each in pages} == {stat["page_size"]}
    if "full" in options:
        assert (count, live + garbage + free) == (after["heap_allocated_pages"], after["heap_available_slots"])
    else:
        assert count <= after["heap_allocated_pages"]


def test_what_no_root_reaches_is_not_alive(dumps):
    path = dumps()[0][-1]
    (receipt,) = re.findall(r'"address":("\w+").*"name":"Receipt"', path.read_text(errors="replace"))
    assert path.read_text(errors="replace").count(f'"class":{receipt}') >= 300
    counts = {each["name"]: each["count"] for each in leakhunt_json("top", path)["types"]}
    assert counts["Order"] == 6000
    assert "Receipt" not in counts


def test_why_takes_a_class_without_its_module(dumps):
    (group,) = leakhunt_json("why", dumps()[0][-1], "Ledger")["paths"]
    assert group["path"] == "Shop -> Shop::Ledger"


def test_no_string_and_no_word_of_python_reaches_a_report(dumps, tmp_path):
    files, _ = dumps()
    assert b"hunter42" in files[-1].read_bytes()
    outputs = [
        leakhunt("report", *files, "--html", tmp_path / "report.html", status=1),
        leakhunt("why", files[-1], "String", "--values", "--graph", tmp_path / "graph.dot"),
        leakhunt("top", files[-1]),
        leakhunt("memory", files[-1]),
        leakhunt("export", files[-1], "--format", "heapsnapshot", "-o", tmp_path / "export"),
    ]
    assert not any(re.search("hunter42|Python", done.stdout + done.stderr) for done in outputs)
    assert not any(b"hunter42" in path.read_bytes() for path in tmp_path.iterdir())


def test_the_page_shows_slots_and_pages(dumps, tmp_path):
    leakhunt("report", *dumps()[0], "--html", tmp_path / "report.html", status=1)
    with chromium() as browser, visiting(browser, tmp_path / "report.html") as page:
        assert page.rows("growth")[0][0] == "Shop -> Shop::Ledger -> Array"
        assert page.rows("pages")[0][0] == "40 B"


DAMAGE = {
    "cut in a secret": (lambda data: data[: data.rindex(b"hunter42") + 8], "damaged or cut short"),
    "cut after a line": (lambda data: data[: data.index(b"\n", len(data) // 2) + 1], "cut short"),
    "only roots": (lambda data: data[: data.index(b"\n") + 1], "no objects"),
    "not a record": (lambda data: data + b"[]\n", "damaged"),
    "negative address": (lambda data: data + b'{"type":"OBJECT", "address":"-0x8"}\n', "damaged"),
    "bad header": (lambda data: b'{"type":"PROCESS"}\n' + data, "lacks a pid"),
}


@pytest.mark.parametrize(("damage", "complaint"), DAMAGE.values(), ids=list(DAMAGE))
def test_a_damaged_dump_is_refused_without_quoting_it(dumps, tmp_path, damage, complaint):
    (tmp_path / "dump.json").write_bytes(damage(dumps()[0][0].read_bytes()))
    refused = leakhunt("top", tmp_path / "dump.json", status=3).stderr
    assert complaint in refused
    assert "hunter42" not in refused


def test_gc_refuses_a_dump(dumps):
    assert "leakhunt memory" in leakhunt("gc", dumps()[0][0], status=3).stderr
