"""Programs of others that the tests use: two browsers, Graphviz, Ruby and memlab."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pytest

MEMLAB = Path(__file__).parent.parent / "memlab"
CHROMIUM_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--window-size=1200,900"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
# In seconds. Only a test that fails waits so long.
PATIENCE = 60
SVG = "{http://www.w3.org/2000/svg}"


def missing(reason):
    (pytest.fail if os.environ.get("LEAKHUNT_TEST_ALL") == "1" else pytest.skip)(reason)


def program(name):
    return shutil.which(name) or missing(f"{name} is not on PATH")


def read_with_memlab(snapshot, *traced):
    node, output = program("node"), snapshot.with_suffix(".json")
    if not (MEMLAB / "node_modules").is_dir():
        missing("memlab is not installed: run `npm ci --ignore-scripts --prefix tests/memlab`")
    environment = os.environ | {"TMPDIR": str(snapshot.parent)}
    subprocess.run([node, MEMLAB / "read.js", snapshot, output, *traced], check=True, env=environment, timeout=300)
    return json.loads(output.read_text())


def drawn(svg, kind):
    """The lines of text of each node, or of each edge, in one of Graphviz's pictures."""
    groups = ElementTree.parse(svg).iterfind(f".//{SVG}g[@class='{kind}']")
    return [[text.text.strip() for text in group.iter(f"{SVG}text")] for group in groups]


@contextmanager
def chromium():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for flag in CHROMIUM_FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        driver.implicitly_wait(PATIENCE)
        yield driver


@contextmanager
def firefox():
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr") or program("firefox")
    options.add_argument("--headless")
    # This keeps the browser from calling its maker.
    options.set_preference("network.dns.disabled", True)
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
        driver.implicitly_wait(PATIENCE)
        yield driver


class Page:
    def __init__(self, driver):
        self.driver = driver

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def drawn(self):
        """Waits for all that is drawn only once it has a width."""
        self.one("body:not(:has(.flames:empty, .chart:empty, .listing:not([data-layout]))) footer:not(:empty)")
        return self

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        return self.driver.execute_script(script, selector)

    def rows(self, section):
        """The text of each cell, without the line of meaning under it."""
        script = """
            const parts = (cell) => [...cell.childNodes].filter((each) => each.nodeName !== "SMALL");
            const text = (cell) => parts(cell).map((each) => each.textContent).join("");
            return [...arguments[0].rows].map((row) => [...row.cells].map(text));
        """
        return self.driver.execute_script(script, self.one(f"#{section} tbody"))

    def cut_off(self):
        """The text of the cells, labels and controls that reach out of the window, or out of their chart."""
        script = """
            const isInside = (box, frame) => box.left > frame.left - 1 && box.right < frame.right + 1;
            const frame = (each) => (each.closest("svg, .listing") ?? document.body).getBoundingClientRect();
            return [...document.querySelectorAll("td, th, dd, h1, h2, select, input, svg text")]
                .filter((each) => each.checkVisibility() && !isInside(each.getBoundingClientRect(), frame(each)))
                .map((each) => each.textContent);
        """
        return self.driver.execute_script(script)

    def press(self, *keys):
        for key in keys:
            self.driver.switch_to.active_element.send_keys(key)

    def requests(self):
        """Since this was last asked."""
        events = (json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance"))
        return [each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"]


@contextmanager
def narrowed(driver, width):
    """Chromium's window cannot be made as narrow as a phone's, so this is emulated."""
    metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    try:
        yield
    finally:
        driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


@contextmanager
def visiting(driver, path):
    """Fails if the page writes to the console or asks for anything, whatever is done to it."""
    page = Page(driver)
    driver.get("about:blank")
    page.requests()
    driver.get_log("browser")
    driver.get(path.as_uri())
    yield page.drawn()
    assert driver.get_log("browser") == []
    assert set(page.requests()) == {path.as_uri()}
