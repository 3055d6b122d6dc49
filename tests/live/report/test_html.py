"""The HTML report, driven in a real browser."""

import sys

import pytest
from harness import FIXTURES, QUICKLY, TARGETS, Target, leakhunt, leakhunt_json
from other_tools import chromium, visiting
from selenium.webdriver import Keys

from leakhunt import units
from leakhunt.diagnose.verdict import Investigation
from leakhunt.report.html import content, write_html

LEAK = "__main__.shop.orders"


@pytest.fixture(scope="module")
def browser():
    with chromium() as driver:
        yield driver


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three snapshots, and their report."""
    folder = tmp_path_factory.mktemp("html")
    target = Target([sys.executable, TARGETS / "holders.py", 5000])
    try:
        for number in range(3):
            target.ask("work")
            leakhunt("snapshot", target.pid, "-o", folder / f"{number}.leakhunt")
    finally:
        target.stop()
    leakhunt("report", folder, "--html", folder / "report.html", status=1)
    return folder


@pytest.fixture
def page(browser, folder):
    with visiting(browser, folder / "report.html") as page:
        yield page


def bar(page, title):
    return page.one(f'.flames button[aria-label^="{title}"]')


def share_of_width(page, title):
    return bar(page, title).rect["width"] / page.one(".flames").rect["width"]


def test_it_opens_on_the_verdict_and_the_findings(page, folder):
    findings = leakhunt_json("report", folder, status=1)["findings"]
    assert page.one("h1").text == "LEAK"
    assert page.texts("article > code") == [finding["path"] for finding in findings]
    assert {findings[0]["cause"], findings[0]["fix"]} <= set(page.texts("article dd"))
    path = page.one("article > code")
    assert path.text.startswith(LEAK)
    assert path.rect["y"] < 200


def test_the_file_is_private_and_has_no_values(folder):
    report = folder / "report.html"
    assert report.stat().st_mode & 0o777 == 0o600
    assert b"hunter42" not in report.read_bytes()


def test_growth_has_a_line_for_each_holder_that_changed(page):
    names = [row[0] for row in page.rows("growth")]
    assert names == [LEAK, "__main__.head", "RSS of the whole process (dashed)"]
    assert len(page.one("#growth polyline").get_attribute("points").split()) == 3
    assert len(page.texts("#growth polyline")) == len(names)


def test_what_grew_has_another_colour_than_what_did_not(page):
    def red_over_blue(title):
        red, _, blue = bar(page, title).value_of_css_property("background-color").strip(")").split()[1:]
        return float(red) - float(blue)

    assert red_over_blue(".orders") > 0.2
    assert red_over_blue(".ballast") <= 0


def test_a_click_zooms_in_and_the_button_resets(page):
    before = share_of_width(page, ".orders")
    assert 0.2 < before < 0.7
    bar(page, ".orders").click()
    assert share_of_width(page, ".orders") == pytest.approx(1, abs=0.01)
    assert not any(".ballast" in text for text in page.texts(".flames button"))
    page.one("#flame .controls button").click()
    assert share_of_width(page, ".orders") == before


def test_the_flame_graph_works_by_keyboard(page):
    page.one("#flame select").send_keys(Keys.TAB)
    page.press(Keys.DOWN, Keys.DOWN, Keys.RIGHT)
    assert page.one("#flame .readout code").text == "__main__.ballast"
    page.press(Keys.LEFT, Keys.DOWN, Keys.DOWN)
    assert page.one("#flame .readout").text.startswith(f"{LEAK}[*]\n20,000 objects")
    page.press(Keys.ENTER)
    assert share_of_width(page, ".orders") == pytest.approx(1, abs=0.01)
    page.press(*[Keys.ESCAPE] * 4)
    assert share_of_width(page, ".orders") < 0.7
    page.press(Keys.TAB)
    assert page.driver.switch_to.active_element == page.one("#arenas canvas")


def test_width_by_growth_leaves_out_what_is_steady(page):
    page.one("#flame option[value=gains]").click()
    assert share_of_width(page, ".orders") > 0.9
    assert not any(".ballast" in text for text in page.texts(".flames button"))


def test_search_highlights_holders(page):
    page.one("#flame input").send_keys("BALLAST")
    assert page.texts(".flames .match") == [".ballast: bytes (1.0 MB)"]
    assert page.one("#flame .readout").text == "Matches: 1, which hold 1.0 MB."


def test_types_can_be_searched(page):
    page.one("#types input").send_keys("main__.ord")
    assert [row[:2] for row in page.rows("types")] == [["__main__.Order", "20,000"]]
    page.one("#types input").send_keys("(")
    assert page.rows("types") == []


def test_types_are_those_of_top_and_can_be_sorted(page, folder):
    types = leakhunt_json("top", folder / "2.leakhunt")["types"]
    page.one("#types > button").click()
    expected = [[each["name"], f"{each['count']:,}"] for each in types]
    assert [row[:2] for row in page.rows("types")] == expected

    counts = sorted(each["count"] for each in types)
    for order, wanted in (("descending", counts[::-1]), ("ascending", counts)):
        page.one("#types th:nth-child(2) button").send_keys(Keys.ENTER)
        assert [int(row[1].replace(",", "")) for row in page.rows("types")] == wanted
        assert page.texts(f"#types th[aria-sort={order}]") == ["Objects"]
    page.one("#types th button").click()
    names = [row[0].lower() for row in page.rows("types")]
    assert names == sorted(names)


def test_rss_and_generations_are_those_of_memory_and_gc(page, folder):
    memory, collector = (leakhunt_json(command, folder / "2.leakhunt") for command in ("memory", "gc"))
    assert [row[:2] for row in page.rows("memory")[:-1]] == [
        [row["name"], units.size(row["bytes"])] for row in memory["rows"]
    ]
    assert [row[:2] for row in page.rows("generations")] == [
        [each["name"], f"{each['objects']:,}"] for each in collector["populations"]
    ]


def test_the_arrow_keys_visit_every_pool_of_every_arena(page, folder):
    memory = leakhunt_json("memory", folder / "2.leakhunt")
    readouts = set()
    for _ in range(memory["arenas"] + 1):
        readouts.add(page.one("#arenas .readout").text)
        page.one("#arenas canvas").send_keys(Keys.RIGHT)
    assert len(readouts) == memory["arenas"]
    pools = sum(int(text.split(", in ")[1].split()[0]) for text in readouts)
    assert pools == sum(each["pools"] for each in memory["size_classes"])
    is_painted = "const c = arguments[0]; return c.getContext('2d').getImageData(5, 5, 1, 1).data[3] > 0"
    assert page.driver.execute_script(is_painted, page.one("#arenas canvas"))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_system_until_it_is_switched(browser, folder, scheme):
    browser.execute_cdp_cmd(
        "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    )
    with visiting(browser, folder / "report.html") as page:
        seen = []
        for _ in range(2):
            seen.append("255, 255, 255" in page.one("body").value_of_css_property("background-color"))
            page.one("#theme").click()
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})
    assert seen == [scheme == "light", scheme == "dark"]


def test_one_snapshot_gives_a_page_without_growth(browser, folder, tmp_path):
    leakhunt("report", folder / "0.leakhunt", "--html", tmp_path / "one.html", status=3)
    with visiting(browser, tmp_path / "one.html") as page:
        assert page.one("h1").text == "INCONCLUSIVE"
        assert page.one("#growth .note").text == "One snapshot cannot show growth."


def test_run_writes_a_page_for_a_clean_program(browser, tmp_path):
    path = tmp_path / "clean.html"
    leakhunt("run", *QUICKLY, "--rounds", 3, "--html", path, "--", sys.executable, FIXTURES / "checkout.py", "--fixed")
    with visiting(browser, path) as page:
        assert page.one("h1").text == "CLEAN"
        assert "would need a longer hunt" in page.one("#headline").text


def test_a_program_that_ends_at_once_gives_a_page_that_says_so(browser, tmp_path):
    leakhunt("run", "--html", tmp_path / "none.html", "--", sys.executable, "-c", "", status=3)
    with visiting(browser, tmp_path / "none.html") as page:
        assert page.one("h1").text == "INCONCLUSIVE"
        assert "No snapshot was taken." in page.texts("#notes li")


def test_each_process_can_be_chosen(browser, start, tmp_path):
    investigation = Investigation()
    for orders in (3000, 7):
        investigation.add(start(sys.executable, TARGETS / "holders.py", orders).heap().snapshot)
    write_html(investigation.conclude(), tmp_path / "two.html")
    with visiting(browser, tmp_path / "two.html") as page:
        counts = set()
        for position in (2, 1):
            page.one(f"#chooser option:nth-child({position})").click()
            page.one("#types input").send_keys("__main__.Order")
            counts.add(page.rows("types")[0][1])
    assert counts == {"3,000", "7"}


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
    (process,) = content(diagnosis)["processes"]
    assert sum(objects for _, objects, _ in process["types"]) == diagnosis.censuses[0].objects
