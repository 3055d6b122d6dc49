"""Programs of others that the tests use: a browser, Graphviz, Ruby and memlab."""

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
        driver.implicitly_wait(10)
        yield driver


class Page:
    def __init__(self, driver):
        self.driver = driver

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        return self.driver.execute_script(script, selector)

    def rows(self, section):
        script = "return [...arguments[0].rows].map((row) => [...row.cells].map((cell) => cell.textContent))"
        return self.driver.execute_script(script, self.one(f"#{section} tbody"))

    def press(self, *keys):
        for key in keys:
            self.driver.switch_to.active_element.send_keys(key)

    def requests(self):
        """Since this was last asked."""
        events = (json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance"))
        return [each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"]


@contextmanager
def visiting(driver, path):
    """Fails if the page writes to the console or asks for anything, whatever is done to it."""
    page = Page(driver)
    driver.get("about:blank")
    page.requests()
    driver.get_log("browser")
    driver.get(path.as_uri())
    page.one("body:not(:has(.flames:empty)) footer:not(:empty)")
    yield page
    assert driver.get_log("browser") == []
    assert page.requests() == [path.as_uri()]
