"""The HTML report of one process, driven in a real browser."""

import re
import sys

import pytest
from harness import TARGETS, Target, leakhunt, leakhunt_json
from other_tools import Page, firefox, narrowed, visiting
from selenium.webdriver import Keys

from leakhunt import units
from leakhunt.heap import file
from leakhunt.model.pymalloc import geometry_for

LEAK = "__main__.shop.orders"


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
    assert page.texts("article > .path") == [finding["path"] for finding in findings]
    assert {findings[0][part].replace("`", "") for part in ("cause", "fix")} <= set(page.texts("article dd"))
    path = page.one("article > .path")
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
    assert page.texts("#growth small b") == ["Leak.", "Leak."]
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
    page.one("#flame label + button").click()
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


def search(page, text):
    """Returns what the page says of the matches."""
    page.one("#flame input").send_keys(Keys.CONTROL, "a")
    page.press(text)
    return page.one("#flame [role=status]").text


def visited(page):
    return page.one("#flame .readout code").text


def pasted(page, path):
    """The path of the first bar that a search finds."""
    page.one("#flame input").send_keys(Keys.CONTROL, "a")
    page.driver.execute_cdp_cmd("Input.insertText", {"text": path})
    page.press(Keys.ENTER)
    assert page.one("#flame [role=status]").text.startswith("Match 1 of "), path
    return visited(page)


def test_search_highlights_holders(page):
    assert search(page, "BALLAST") == "Matches: 1, holding 1.0 MB. Enter goes to each."
    assert page.texts(".flames .match") == [".ballast: bytes (1.0 MB)"]
    assert search(page, "no_such_name").startswith("No match.")
    assert page.texts(".flames :is(.match, .faded)") == []


def test_a_match_by_path_stands_out_and_what_is_inside_it_stays_readable(page):
    for path in (LEAK, "p.ord", "shop.orders"):
        assert search(page, path).startswith("Matches: 1, "), path
    (match,) = page.texts(".flames .match")
    assert match.startswith(".orders: list")
    assert bar(page, ".orders").value_of_css_property("background-color") == "rgba(255, 225, 77, 1)"
    titles = (".shop", ".orders", "[*]: __main__.Order", ".body", ".ballast")
    assert [bar(page, title).value_of_css_property("opacity") for title in titles] == ["1", "1", "1", "1", "0.4"]


def test_every_path_that_the_report_and_top_print_is_found(page, folder):
    findings = leakhunt_json("report", folder, status=1)["findings"]
    holders = leakhunt_json("top", folder / "2.leakhunt")["holders"]
    paths = [each["path"] for each in findings + holders if each["path"].startswith("__main__")]
    assert any(" x 1,99" in path for path in paths)
    for path in paths:
        assert pasted(page, path) == re.sub(r" x [\d,]+ ?", "", path)


def test_keys_chains_and_gaps_in_a_path_lead_to_its_bar(page):
    bars = {
        "__main__.by_position['a key']": "__main__.by_position[*]",
        "__main__.head.previous x 77": "__main__.head.previous",
        "__main__.buried.inside x 5 .__class__": "__main__.buried" + ".inside" * 5 + ".__class__",
        "__main__ ... 7 more hops ... .orders[*].body": f"{LEAK}[*].body",
        "__main__.shop.__dict__": "__main__.shop",
    }
    assert {path: pasted(page, path) for path in bars} == bars


def test_a_path_with_no_bar_leads_to_the_nearest_and_says_so(page):
    assert search(page, f"{LEAK}[*].gone.away" + Keys.ENTER).startswith("No bar has this whole path.")
    assert visited(page) == f"{LEAK}[*]"


def test_enter_goes_to_each_match_however_narrow_and_wherever_the_zoom_is(page):
    page.one("#flame option[value=gains]").click()
    bar(page, ".orders").click()
    assert "Too narrow or outside the zoom: 2." in search(page, "__main__.by_")
    seen = []
    for keys in (Keys.ENTER, Keys.ENTER, Keys.ENTER, Keys.SHIFT + Keys.ENTER):
        page.press(keys)
        seen.append((page.one("#flame [role=status]").text, visited(page)))
        assert page.one(".flames .match").rect["width"] == pytest.approx(page.one(".flames").rect["width"], abs=1)
    first, second = ("Match 1 of 2.", "__main__.by_position"), ("Match 2 of 2.", "__main__.by_name")
    assert seen == [first, second, first, second]


def test_a_click_on_the_path_of_a_finding_shows_its_bar(page):
    path = page.one("article > .path")
    path.click()
    assert visited(page) == path.text
    assert is_in_view(page, page.one(".flames .match"))


def is_in_view(page, element):
    script = "const box = arguments[0].getBoundingClientRect(); return box.top > -1 && box.bottom < innerHeight + 1"
    return page.driver.execute_script(script, element)


def test_show_all_moves_the_focus_to_the_first_new_row(page):
    shown = len(page.rows("types"))
    page.one("#types > button").send_keys(Keys.ENTER)
    focused = page.driver.switch_to.active_element
    assert focused == page.one(f"#types tbody tr:nth-child({shown + 1})")
    assert is_in_view(page, focused)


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


def test_the_map_has_only_the_pools_that_each_arena_has(page, folder):
    snapshot = file.load(folder / "2.leakhunt")
    pool_size = geometry_for(snapshot.release).pool_size
    expected = [63 if base % pool_size else 64 for base in sorted(snapshot.arenas["base"].tolist())]
    # This counts the painted cells of each arena, by the pixel in the middle of each.
    script = """
        const [canvas, cursor] = arguments, cell = (cursor.offsetWidth - 6) / 8;
        const pen = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d", { willReadFrequently: true });
        pen.drawImage(canvas, 0, 0);
        const at = (start, index) => start + 3 + (index + 0.5) * cell;
        const alpha = (x, y) => pen.getImageData(x, y, 1, 1).data[3];
        const cells = Array.from({ length: 64 }, (_, pool) => [pool % 8, pool >> 3]);
        return cells.filter(([x, y]) => alpha(at(cursor.offsetLeft, x), at(cursor.offsetTop, y))).length;
    """
    canvas, painted = page.one("#arenas canvas"), []
    for _ in expected:
        painted.append(page.driver.execute_script(script, canvas, page.one("#arenas .cursor")))
        canvas.send_keys(Keys.RIGHT)
    assert painted == expected
    assert sum(int(row[1].replace(",", "")) for row in page.rows("arenas")) == sum(expected)


def test_each_row_has_a_meaning_and_each_section_says_whether_it_is_healthy(page):
    for name in ("memory", "generations", "arenas"):
        meanings = page.texts(f"#{name} tbody tr > td:first-child > small")
        assert len(set(meanings)) == len(page.rows(name))
    assert page.texts(".health b") == ["Worth a look.", "Worth a look.", "Healthy."]
    assert "a leak in this process" in page.one("#memory .health").text
    assert "The collector never runs by itself" in page.one("#generations .health").text


def test_the_terminal_has_the_same_words(page, folder):
    memory, collector = (leakhunt(command, folder / "2.leakhunt").stdout for command in ("memory", "gc"))
    assert all(text in memory for text in page.texts("#memory small, #arenas .health"))
    assert page.texts("#generations .health")[0] in collector


def test_backticks_become_code(page):
    assert "previous" in page.texts("article dd code")
    assert "`" not in page.one("body").text


@pytest.mark.parametrize("width", [320, 500, 1280])
def test_nothing_is_cut_off_at_any_width(browser, folder, width):
    with narrowed(browser, width), visiting(browser, folder / "report.html") as page:
        page.one("#types > button").click()
        assert page.cut_off() == []
        assert page.one("#generations thead").is_displayed() == (width > 500)


def test_firefox_draws_searches_and_remembers(folder):
    with firefox() as driver:
        driver.get((folder / "report.html").as_uri())
        page = Page(driver).drawn()
        assert page.one("h1").text == "LEAK"
        assert len(page.texts("#growth polyline")) == 3
        assert page.one("#arenas .readout:not(:empty)").text.startswith("Arena at")
        assert page.cut_off() == []
        assert search(page, "shop.orders" + Keys.ENTER) == "Match 1 of 1."
        assert visited(page) == LEAK
        page.one("#theme").click()
        switched = page.one("#theme").text
        driver.refresh()
        assert page.drawn().one("#theme").text == switched
