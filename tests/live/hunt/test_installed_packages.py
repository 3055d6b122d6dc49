"""A leak inside an installed package, hunted as a user would: whose line it is, and which package."""

import os
import sys

import pytest
from harness import Target, leakhunt, leakhunt_json, line_marked
from other_tools import chromium, visiting

HOOKS = """
after_send = []

def send(order):
    def record_delivery():
        return order
    after_send.append(record_delivery)  # library
"""
RELAY = """
import time
from post import courier

def relay():
    courier.send(bytes(5000))  # application

def main():
    print("ready", flush=True)
    while True:
        relay()
        time.sleep(0.005)
"""
DISTRIBUTIONS = {
    "Courier": ("2.4.1", {"post/courier/__init__.py": HOOKS}, ""),
    "stamps": ("9", {"post/stamps.py": ""}, ""),
    "my-shop": ("1.0", {"shop/__init__.py": "", "shop/relay.py": RELAY}, "Requires-Dist: courier>=2\n"),
    "gunicorn": ("1", {"gunicorn.py": "import sys\nrun = lambda: __import__(sys.argv[1], fromlist='_').main()"}, ""),
}
SCRIPTS = {
    "bin/shop": "from shop.relay import main\nmain()",
    "bin/gunicorn": "from gunicorn import run\nrun()",
    "script.py": "from shop.relay import main\nmain()  # script\n",
}
# The watcher gets longer between snapshots than in most tests, so that it is sure of a hit on a busy machine.
PATIENTLY = ["--every", "1s"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Laid out as pip would."""
    prefix = tmp_path_factory.mktemp("prefix")
    files = dict(SCRIPTS)
    for name, (version, modules, requires) in DISTRIBUTIONS.items():
        about = f"{name.replace('-', '_')}-{version}.dist-info"
        modules = modules | {f"{about}/METADATA": f"Name: {name}\nVersion: {version}\n{requires}"}
        modules[f"{about}/RECORD"] = "".join(f"{path},,\n" for path in modules)
        files |= {f"site-packages/{path}": text for path, text in modules.items()}
    for path, text in files.items():
        (prefix / path).parent.mkdir(parents=True, exist_ok=True)
        (prefix / path).write_text(text)
    return prefix


def hunt(prefix, command, *options):
    environment = os.environ | {"PYTHONPATH": str(prefix / "site-packages")}
    target = Target([sys.executable, "-S", prefix / command[0], *command[1:]], env=environment)
    try:
        return leakhunt_json("hunt", target.pid, *PATIENTLY, *options, status=1)
    finally:
        target.stop()


@pytest.fixture(scope="module")
def saved(prefix):
    """The folder, and the hunt's report, of an application that its own command starts."""
    return prefix / "saved", hunt(prefix, ["bin/shop"], "--save", prefix / "saved")


def assert_blames_the_application(prefix, document):
    (finding,) = document["findings"]
    application = line_marked(prefix / "site-packages/shop/relay.py", "application")
    assert (finding["source"], finding["source_basis"]) == (application, "measured")
    library = line_marked(prefix / "site-packages/post/courier/__init__.py", "library")
    assert [f"{frame['file']}:{frame['line']}" for frame in finding["stack"][:2]] == [library, application]
    assert finding["packages"] == [{"name": "Courier", "version": "2.4.1"}]


def test_an_installed_application_is_the_users_code(prefix, saved):
    assert_blames_the_application(prefix, saved[1])
    assert any("shop is taken for your own code" in note for note in saved[1]["notes"])


def test_it_is_so_under_a_server_too(prefix):
    assert_blames_the_application(prefix, hunt(prefix, ["bin/gunicorn", "shop.relay"]))


def test_beside_a_script_it_is_a_library_unless_app_names_it(prefix, tmp_path):
    (finding,) = hunt(prefix, ["script.py"], "--save", tmp_path)["findings"]
    assert finding["source"] == line_marked(prefix / "script.py", "script")
    assert [package["name"] for package in finding["packages"]] == ["Courier", "my-shop"]
    for name in ("shop", "My_Shop"):
        assert_blames_the_application(prefix, leakhunt_json("report", tmp_path, "--app", name, status=1))
    assert "No loaded package is called shoop" in leakhunt("report", tmp_path, "--app", "shoop", status=1).stdout


def test_saved_snapshots_keep_the_stacks_and_the_versions(prefix, saved):
    (prefix / "site-packages").rename(prefix / "gone")
    try:
        document = leakhunt_json("report", saved[0], status=1)
    finally:
        (prefix / "gone").rename(prefix / "site-packages")
    assert_blames_the_application(prefix, document)
    assert document["findings"][0]["stacks"] == saved[1]["findings"][0]["stacks"]


def test_the_text_has_both_lines_and_the_page_the_whole_stack(saved, tmp_path):
    text = leakhunt("report", saved[0], "--html", tmp_path / "report.html", status=1).stdout
    assert "shop/relay.py:6" in text
    assert "(measured, 100% of " in text
    assert "-> post/courier/__init__.py:7" in text
    assert "involves   Courier 2.4.1" in text
    with chromium() as browser, visiting(browser, tmp_path / "report.html") as page:
        page.one(".stack summary").click()
        functions = [text.rpartition(" ")[2] for text in page.texts(".stack li")]
    assert functions == ["<module>", "main", "relay", "send"]
