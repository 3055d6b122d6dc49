"""A name from the target is text wherever it is written, and changes nothing else."""

import html
import os
import re
import runpy
import subprocess
import sys
from xml.etree import ElementTree

import duckdb
import pytest
from harness import TARGETS, Target, leakhunt, leakhunt_json
from markdown_it import MarkdownIt
from other_tools import drawn, program, read_with_memlab, visiting

from leakhunt.heap import file
from leakhunt.heap.graph.analysis import Heap
from leakhunt.report.html import LabelledHeap, RssCurve, write_overview
from leakhunt.report.tables import Sheet, Table

PROGRAM = TARGETS / "hostile_names.py"
NAME = "m." + runpy.run_path(str(PROGRAM))["NAME"]
SHOWN = NAME.replace("\n", r"\n").replace("\x1b", r"\x1b").replace("\r", r"\r").replace("\u202e", r"\u202e")


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("hostile") / f"{number}.leakhunt" for number in range(3)]
    target = Target([sys.executable, PROGRAM])
    try:
        for path in paths:
            target.ask("work")
            leakhunt("snapshot", target.pid, "-o", path)
    finally:
        target.stop()
    return paths


def export(snapshots, format_, tmp_path):
    path = tmp_path / f"export.{format_}"
    leakhunt("export", snapshots[-1], "--format", format_, "-o", path)
    return path


def test_in_a_terminal(snapshots):
    terminal = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "400"}
    for command in (["report", *snapshots], ["top", snapshots[-1]], ["why", snapshots[-1], NAME]):
        output = leakhunt(*command, status=None, env=terminal).stdout
        assert "\x1b[1" in output
        uncoloured = re.sub(r"\x1b\[[0-9;]*m", "", output)
        assert SHOWN in uncoloured
        assert uncoloured.replace("\n", "").isprintable()
        assert "\n::error" not in uncoloured


def test_in_json(snapshots):
    assert NAME in leakhunt_json("report", *snapshots, status=1)["findings"][0]["types"]


def test_in_the_page(browser, snapshots, tmp_path):
    leakhunt("report", *snapshots, "--html", tmp_path / "report.html", status=1)
    with visiting(browser, tmp_path / "report.html") as page:
        assert SHOWN in page.texts("article p")[0]
        assert [SHOWN, "4,000"] in [row[:2] for row in page.rows("types")]
        assert any(SHOWN in text for text in page.texts(".flames button"))
        assert page.texts("img") == []
        assert len(page.texts("script")) == 2


def test_in_a_page_with_no_verdict(browser, snapshots, tmp_path):
    heaps = [LabelledHeap(NAME, Heap(file.load(snapshots[-1])), {NAME: 1})] * 2
    table, curve = Table(NAME, [NAME], [[NAME]]), RssCurve([(0, 1), (1, 2)], 1, NAME)
    write_overview(tmp_path / "page.html", Sheet(NAME, [NAME], [table]), heaps, curve)
    with visiting(browser, tmp_path / "page.html") as page:
        assert page.texts("h1, #table-0 :is(h2, th, td), .instant text") == [SHOWN] * 5
        assert page.texts("img") == []
        assert len(page.texts("script")) == 2


def test_in_svg_and_dot(snapshots, tmp_path, monkeypatch):
    from leakhunt.cli.commands import main
    from leakhunt.report import graph

    dot = program("dot")
    monkeypatch.setattr(graph, "LONGEST_NAME", len(SHOWN))
    for name in ("graph.svg", "graph.dot"):
        main(["why", str(snapshots[-1]), NAME, "--graph", str(tmp_path / name)], standalone_mode=False)
    subprocess.run([dot, "-Tsvg", "-O", tmp_path / "graph.dot"], check=True)
    for name in ("graph.svg", "graph.dot.svg"):
        assert [node[0] for node in drawn(tmp_path / name, "node")] == ["__main__", "list", SHOWN]


def test_in_folded_stacks(snapshots, tmp_path):
    stacks = [
        line.rpartition(" ")[0].split(";") for line in export(snapshots, "folded", tmp_path).read_text().split("\n")
    ]
    assert ["__main__: module", ".kept: list", "[*]: " + SHOWN.replace(";", r"\x3b")] in stacks


def test_in_a_heapsnapshot(snapshots, tmp_path):
    assert read_with_memlab(export(snapshots, "heapsnapshot", tmp_path))[SHOWN]["count"] == 4000


def test_in_parquet(snapshots, tmp_path):
    objects = export(snapshots, "parquet", tmp_path) / "objects.parquet"
    with duckdb.connect() as database:
        found = database.execute("SELECT count(*) FROM read_parquet(?) WHERE type = ?", [str(objects), NAME])
        assert found.fetchall() == [(4000,)]


def test_in_junit_markdown_and_annotations(tmp_path):
    # The name gets into the path, which all three show, as that of a module.
    (tmp_path / "job.py").write_text(f"""
import sys, types
module = sys.modules[{NAME!r}] = types.ModuleType({NAME!r})
module.kept = []
del module

def work():
    sys.modules[{NAME!r}].kept.append(bytearray(10_000))
""")
    options = ["--junit", "junit.xml", "--markdown", "summary.md", "--annotations"]
    output = leakhunt("check", "job.py:work", *options, status=1, cwd=tmp_path).stdout

    (failure,) = ElementTree.parse(tmp_path / "junit.xml").iter("failure")
    assert f"{SHOWN}.kept" in failure.text

    rendered = MarkdownIt().enable("table").render((tmp_path / "summary.md").read_text())
    cells = [html.unescape(cell) for cell in re.findall("<td>(.*)</td>", rendered)]
    assert f"<code>{SHOWN}.kept</code>" in cells
    assert rendered.count("<tr>") == 2
    assert "<img" not in rendered

    (annotation,) = (line for line in output.splitlines() if line.lstrip().startswith("::"))
    assert SHOWN.replace("%", "%25") in annotation
