"""Other kinds of page, in a real browser: of a clean program, of several processes, and with no verdict."""

import json
import re
import sys
from collections import namedtuple
from dataclasses import replace

import pytest
from harness import QUICKLY, TARGETS, Target, leakhunt
from other_tools import narrowed, visiting

from leakhunt import units
from leakhunt.capture.attach import capture
from leakhunt.diagnose.verdict import Investigation
from leakhunt.heap.graph.holders import largest_holders
from leakhunt.report.findings import print_diagnosis
from leakhunt.report.html import LabelledHeap, RssCurve, sections, write_html, write_overview
from leakhunt.report.tables import Count, Sheet, Size, Table

WARMING = TARGETS / "warming.py"
ROUNDS = 5
Family = namedtuple("Family", "investigation diagnosis page")


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """Two processes that leak, and one that does not. Rounds stand in for seconds."""
    investigation = Investigation()
    for mode in ("leaky", "leaky", "healthy"):
        target = Target([sys.executable, WARMING, mode])
        try:
            for number in range(1, ROUNDS + 1):
                target.ask("work")
                with capture(target.pid, for_experiments=number == ROUNDS) as taken:
                    taken.snapshot.process = replace(taken.snapshot.process, uptime=float(number))
                    investigation.add(taken.snapshot, taken.experiments)
        finally:
            target.stop()
    diagnosis, path = investigation.conclude(), tmp_path_factory.mktemp("family") / "report.html"
    write_html(diagnosis, path)
    return Family(investigation, diagnosis, path)


def choose(page, position):
    page.one(f"#menu option:nth-child({position})").click()
    return page.drawn()


def red_lines(page):
    script = "return [...document.querySelectorAll('polyline')].map((each) => getComputedStyle(each).stroke)"
    colours = [list(map(int, re.findall(r"\d+", each))) for each in page.driver.execute_script(script)]
    assert colours
    return [(red, green, blue) for red, green, blue in colours if red > max(green, blue)]


def test_a_clean_page_marks_what_is_bounded_or_levelled_off_and_has_no_red_line(browser, family, tmp_path):
    *_, healthy = family.investigation.histories.items()
    write_html(Investigation(histories=dict([healthy])).conclude(), tmp_path / "clean.html")
    with visiting(browser, tmp_path / "clean.html") as page:
        assert page.one("h1").text == "CLEAN"
        assert "would need a longer hunt" in page.one("#headline").text
        assert [row[0] for row in page.rows("growth")[:2]] == ["__main__.render", "__main__.TEMPLATES"]
        bounded, levelled = page.texts("#growth small")
        assert re.fullmatch(r"Bounded\. When full, it will hold about 1\d\.\d MB\.", bounded)
        assert levelled.startswith("Levelled off.")
        assert sorted(page.texts("#growth .mark")) == ["RSS", "bounded", "levelled off"]
        assert page.texts(".health b") == ["Healthy."] * 3
        for _ in ("light", "dark"):
            assert red_lines(page) == []
            page.one("#theme").click()


def test_a_hunt_charts_the_lengths_that_it_sampled(browser, start, tmp_path):
    target = start(sys.executable, TARGETS / "paced.py", "even")
    leakhunt("hunt", target.pid, *QUICKLY, "--rounds", 3, "--html", tmp_path / "hunt.html", status=1)
    with visiting(browser, tmp_path / "hunt.html") as page:
        assert page.texts("#lengths figcaption")[0] == "__main__.keptLeak. It has a finding above."
        points = page.one("#lengths polyline").get_attribute("points").split()
        depths = [float(point.split(",")[1]) for point in points]
        assert len(set(depths)) > 3
        assert depths == sorted(depths, reverse=True)
        assert len(red_lines(page)) == 2


def test_each_figure_of_a_merged_finding_is_a_total_or_names_its_process(browser, family, capsys):
    _, diagnosis, path = family
    (finding,) = diagnosis.findings
    assert finding.cross_check.real.bytes == pytest.approx(finding.bytes, rel=0.01)
    print_diagnosis(diagnosis, as_json=False)
    with visiting(browser, path) as page:
        texts = [page.one("main").text, capsys.readouterr().out]
    for text in texts:
        assert f"{units.size(finding.bytes)} in 2 processes: 2,000 x bytes" in text
        assert f"In process {finding.pid}: Emptying it frees 4.0 MB" in text
        assert "In the 2 processes together, the real collector frees 8.1 MB." in text
        assert re.search(r"RSS \d+ MB in 3 processes: objects \d+ MB, ", text)


def test_the_menu_has_a_label_and_the_findings_and_each_section_names_its_process(browser, family):
    _, diagnosis, path = family
    *leaky, healthy = (history.pid for history in diagnosis.histories)
    with narrowed(browser, 500), visiting(browser, path) as page:
        assert page.one("#chooser label").is_displayed()
        assert page.one("#menu").accessible_name == "Process"
        entries = [re.fullmatch(r"(\S+ (\d+)): (.*)", text).groups() for text in page.texts("#menu option")]
        outcomes = dict.fromkeys(leaky, "leak in __main__.SEEN") | {healthy: "no findings"}
        assert {int(pid): outcome for _, pid, outcome in entries} == outcomes
        for position, (name, pid, _) in enumerate(entries, 1):
            choose(page, position)
            assert [text.endswith(f" {name}") for text in page.texts("#process h2")] == [True] * 6
            assert ("__main__.SEEN" in [row[0] for row in page.rows("growth")]) == (int(pid) in leaky)
            assert page.one("#memory .health b").text == ("Worth a look." if int(pid) in leaky else "Healthy.")
            assert page.cut_off() == []


def test_the_path_of_a_finding_leads_to_its_bar_even_where_there_is_no_room_for_one(
    browser, family, tmp_path, monkeypatch
):
    monkeypatch.setattr(sections, "BRANCH_LIMIT", 0)
    write_html(family.diagnosis, tmp_path / "pruned.html")
    with visiting(browser, tmp_path / "pruned.html") as page:
        choose(page, 3).one("article > .path").click()
        assert page.one("#menu").get_property("selectedIndex") == 0
        assert page.drawn().one("#flame .readout code").text == "__main__.SEEN[*]"


def test_the_process_and_the_theme_outlast_a_reload(browser, family):
    def chosen():
        theme = page.one("body").value_of_css_property("background-color")
        return theme, page.one("#menu").get_property("selectedIndex"), page.one("#memory h2").text

    with visiting(browser, family.page) as page:
        at_first = chosen()
        choose(page, 3).one("#theme").click()
        before = chosen()
        assert all(then != now for then, now in zip(at_first, before, strict=True))
        # The second reload is of the new entry that a link makes in the tab's history.
        for _ in range(2):
            browser.refresh()
            page.drawn().one("#links a").click()
            assert chosen() == before


def test_a_page_with_no_verdict_has_its_tables_its_curve_and_each_heap(browser, start, tmp_path):
    target = start(sys.executable, TARGETS / "holders.py", 3000)
    before = target.heap()
    target.ask("work")
    after = target.heap()
    (holder,) = (each for each in largest_holders(after, 5) if each.path == "__main__.shop.orders")
    rows = [
        (Size(1_500_000, is_change=True), Count(3000, is_change=True), holder.path, Size(2000), Count(6000)),
        (Size(-2000, is_change=True), Count(0, is_change=True), "`gone`", Size(0), Count(0)),
    ]
    tables = [Table("Holders", ["Change", "Objects", "Holder", "Size", "Count"], rows), Table("Shrank", ["Type"], [])]
    heaps = [LabelledHeap("before", before), LabelledHeap("after", after, {holder.path: holder.obj}, earlier=before)]
    # One reading in 20,000 is the peak.
    curve = RssCurve([(100 + at / 1000, 470_000_000 if at == 5001 else 14_000_000) for at in range(20_000)], 105)
    write_overview(tmp_path / "page.html", Sheet("Two moments", ["See `leakhunt top`."], tables), heaps, curve)

    with narrowed(browser, 500), visiting(browser, tmp_path / "page.html") as page:
        assert page.texts("h1, .lead, .lead code") == ["Two moments", "See leakhunt top.", "leakhunt top"]
        assert page.rows("table-0") == [
            ["+1.5 MB", "+3,000", holder.path, "2.0 kB", "6,000"],
            ["-2.0 kB", "0", "`gone`", "0 B", "0"],
        ]
        assert page.one("#table-1 .note").text == "None."
        assert page.one("#curve .note").text == "The highest reading is 470.0 MB."
        points = [tuple(map(float, each.split(","))) for each in page.one("polyline").get_attribute("points").split()]
        assert len(points) <= 1002
        peak_at, _ = min(points, key=lambda point: point[1])
        assert float(page.one(".instant line").get_attribute("x1")) == pytest.approx(peak_at, abs=1)
        assert page.texts("#links a") == ["Retained memory", "RSS", "Generations", "Arenas and pools", "Types"]
        assert page.cut_off() == []
        for label, orders in (("before", "3,000"), ("after", "6,000")):
            assert page.one("#types h2").text == f"Types {label}"
            page.one("#types input").send_keys("__main__.Order")
            assert page.rows("types")[0][1] == orders
            page.one("#table-0 .path").click()
        readout = page.drawn().one("#flame .readout").text
        assert re.fullmatch(rf"{holder.path}\n1 object holding .*; \+\d+\.\d kB since the first snapshot", readout)


def test_a_program_that_ends_at_once_gives_a_page_that_says_so(browser, tmp_path):
    leakhunt("run", "--html", tmp_path / "none.html", "--", sys.executable, "-c", "", status=3)
    with visiting(browser, tmp_path / "none.html") as page:
        assert page.one("h1").text == "INCONCLUSIVE"
        assert "No snapshot was taken." in page.texts("#notes li")


def test_a_heap_of_many_shapes_and_types_gives_a_page_under_5_mb(start, tmp_path):
    program = """
import sys
kept = type("Kept", (), {})()
for number in range(30_000):
    name = f"n{number}_" + "x" * 200
    exec(f"kept.{name} = instance", {"kept": kept, "instance": type(name, (), {})()})
    globals().setdefault("codes", []).append(compile(name, "", "eval"))
print("ready", flush=True)
sys.stdin.read()
"""
    investigation = Investigation()
    investigation.add(start(sys.executable, "-c", program).heap().snapshot)
    diagnosis = investigation.conclude()
    write_html(diagnosis, tmp_path / "wide.html")
    assert (tmp_path / "wide.html").stat().st_size < 5_000_000
    embedded = re.search(r'"application/json">(.*?)</script>', (tmp_path / "wide.html").read_text())[1]
    (process,) = json.loads(embedded)["processes"]
    assert sum(objects for _, objects, _ in process["types"]) == diagnosis.censuses[0].objects


def test_top_diff_and_peak_write_pages_whose_holders_lead_to_their_bars(browser, start, tmp_path):
    target, before, page_file = start(sys.executable, TARGETS / "holders.py", 3000), tmp_path / "a", tmp_path / "a.html"
    leakhunt("snapshot", target.pid, "-o", before)
    target.ask("work")
    for command, title in (
        (["top", target.pid], "objects"),
        (["diff", before, target.pid], "From A to B"),
        (["peak", target.pid, "--for", "1s"], "PEAK"),
    ):
        leakhunt(*command, "--html", page_file)
        with visiting(browser, page_file) as page:
            assert title in page.one("h1").text
            assert page.one("#table-0 .path").text == "__main__.shop.orders"
            page.one("#table-0 .path").click()
            assert page.drawn().one("#flame .readout").text.startswith("__main__.shop.orders\n")
