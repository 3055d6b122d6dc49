"""The pytest plugin, in real pytest processes."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from xml.etree import ElementTree

import pytest
from harness import TESTS

SUITES = TESTS / "suites"
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("GITHUB_", "PYTEST_"))}
LEAKY = """
    kept = []

    def test_leaks():
        kept.append(bytes(1000))
"""


def run_pytest(folder, *options, prefix=(), variables=None, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(text))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "no:hypothesispytest", *options]
    environment = ENVIRONMENT | (variables or {})
    return subprocess.run([*prefix, *command], cwd=folder, env=environment, capture_output=True, text=True, timeout=600)


def verdicts_in(output):
    return json.loads(output.partition("\nverdicts: ")[2].splitlines()[0])


@pytest.mark.long
def test_every_verdict_of_the_suites_is_right(tmp_path):
    shutil.copytree(SUITES, tmp_path, dirs_exist_ok=True)
    output = run_pytest(tmp_path, "--leakhunt", "-p", "verdicts").stdout
    verdicts = verdicts_in(output)
    assert verdicts["wrong"] == [], output
    assert verdicts["right"] >= 70
    assert "LEAK  +10.0 kB per run in shop.blobs[*]" in output
    assert "blobs.append(bytes(size))   (measured, 100% of 3 additions)" in output
    assert "NOT CHECKED  suite_unrepeatable.py::test_registers_a_name: it cannot be repeated" in output


def test_markers_choose_tests_under_xdist_and_coverage_stays_whole(tmp_path):
    suite = """
        import pytest

        kept = []

        def test_unmarked():
            kept.append(bytes(1000))

        @pytest.mark.no_leaks
        class TestMarked:
            def test_leaks(self):
                kept.append(bytes(1000))

            def test_healthy(self):
                assert bytes(1000)

            @pytest.mark.leaks_ok(reason="a registry")
            def test_exempt(self):
                kept.append(bytes(1000))
    """
    done = run_pytest(tmp_path, "-n", "1", "--cov", ".", "--cov-branch", "--strict-markers", test_marked=suite)
    assert "1 clean, 1 failed, 1 exempt" in done.stdout
    assert "FAILED test_marked.py::TestMarked::test_leaks" in done.stdout
    assert "test_marked.py:12   kept.append(bytes(1000))   (measured" in done.stdout
    assert re.search(r"test_marked.py .* 100%", done.stdout), done.stdout
    assert "1 failed, 3 passed" in done.stdout


def test_neither_an_unused_plugin_nor_a_clean_run_loads_numpy(tmp_path):
    suite = """
        import sys

        def test_first():
            pass

        def test_modules():
            print("\\nloaded:", *sorted({"numpy", "leakhunt"} & set(sys.modules)), end=".")
    """
    assert "loaded:." in run_pytest(tmp_path, "-rP", test_light=suite).stdout
    assert "loaded: leakhunt." in run_pytest(tmp_path, "-rP", "--leakhunt").stdout


def test_repeats_end_with_the_doubt_unless_there_is_time_or_they_are_given(tmp_path):
    conftest = """
        def pytest_runtest_logreport(report):
            if report.when == "call":
                print(f"\\n{report.head_line} {report.leakhunt['runs']}")
    """
    suite = """
        import time

        def test_quick():
            pass

        def test_slow():
            time.sleep(0.2)
    """

    def runs(*options):
        lines = run_pytest(tmp_path, "--leakhunt", *options, conftest=conftest, test_cost=suite).stdout.splitlines()
        return [int(line.split()[1]) for line in lines if line.startswith("test_")]

    quick, slow = runs()
    assert slow <= 4 and quick >= 10
    assert runs("--leakhunt-repeats", "100", "-k", "quick")[0] >= 100


def test_fixtures_and_outcomes_are_as_in_a_plain_run(tmp_path):
    suite = """
        import pytest

        @pytest.fixture(scope="module")
        def database():
            with open("events", "a") as events:
                events.write("open ")
            yield
            raise OSError("cannot close")

        @pytest.fixture
        def broken():
            yield
            raise KeyError

        def test_fails(database):
            assert 1 == 2

        def test_skips():
            pytest.skip()

        @pytest.mark.xfail
        def test_expected_to_fail():
            raise ValueError

        def test_teardown_fails(broken):
            pass

        def test_last(database, record_property):
            record_property("once", 1)
            print("said once")
    """
    done = run_pytest(tmp_path, "--leakhunt", "--junitxml=out.xml", "-ojunit_family=xunit1", "-rP", test_outcomes=suite)
    assert "1 failed, 2 passed, 1 skipped, 1 xfailed, 2 errors" in done.stdout
    assert "OSError: cannot close" in done.stdout
    assert "test_teardown_fails: its teardown failed" in done.stdout
    assert "said once\nsaid once" not in done.stdout
    assert (tmp_path / "events").read_text() == "open "
    assert (tmp_path / "out.xml").read_text().count('name="once"') == 1


def test_a_baseline_accepts_a_leak_and_tells_when_it_is_fixed(tmp_path):
    assert run_pytest(tmp_path, "--leakhunt-update-baseline", test_known=LEAKY).returncode == 0
    (known,) = json.loads((tmp_path / "leakhunt-baseline.json").read_text())["leaks"].values()
    assert (known["holder"], list(known["bytes_per_run"])) == ("test_known.kept", ["test_known.py::test_leaks"])

    options = ["--leakhunt", "--leakhunt-baseline", "leakhunt-baseline.json"]
    other = LEAKY.replace("kept", "fresh")
    done = run_pytest(tmp_path, *options, "--leakhunt-junit", "out/leaks.xml", test_other=other)
    assert re.search(r"known +test_known.kept +test_known.py:5 +1.0 kB +1 ", done.stdout)
    assert "NEW LEAK  +1.0 kB per run in test_other.fresh[*]" in done.stdout
    assert "1 failed, 1 passed" in done.stdout
    assert ElementTree.parse(tmp_path / "out/leaks.xml").find("testsuite").get("failures") == "1"

    done = run_pytest(tmp_path, *options, "test_known.py", test_known=LEAKY.replace("kept.append", "len"))
    assert (done.returncode, "FIXED  test_known.kept" in done.stdout) == (0, True)


COUNTING_SNAPSHOTS = """
    def pytest_runtest_logreport(report):
        if report.when == "call" and report.leakhunt["snapshots"]:
            print("diagnosed")
"""
SHARED = """
    import pytest

    shared, own = [], []

    @pytest.mark.parametrize("size", range(100, 130))
    def test_shared(size):
        shared.append(bytes(size))

    def test_from_another_line():
        shared.extend([bytes(100)])

    def test_both():
        shared.append(bytes(100))
        own.append(object())

    def test_neither():
        pass
"""


def test_a_leak_that_many_tests_share_is_diagnosed_and_reported_once(tmp_path):
    options = ["--leakhunt", "--leakhunt-markdown=out.md", "-rN"]
    output = run_pytest(tmp_path, *options, test_many=SHARED, conftest=COUNTING_SNAPSHOTS).stdout
    assert (output.count("diagnosed"), output.count("LEAK  +"), len(output.splitlines()) < 30) == (1, 1, True), output
    *_, row, tally, last = output.splitlines()
    assert re.fullmatch(r"leak +test_many.shared +test_many.py:8 +1\d\d B to 1\d\d B +32  \w{16}", row)
    assert (tally, last.startswith("32 failed, 1 passed")) == ("1 clean, 32 failed", True)
    assert (tmp_path / "out.md").read_text().count("| leak | ` test_many.shared ` | ` test_many.py:8 ` |") == 1


def test_an_accepted_leak_is_diagnosed_once_and_hides_no_other(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.leakhunt]\nignore = ["test_many.shared"]')
    output = run_pytest(tmp_path, "--leakhunt", test_many=SHARED, conftest=COUNTING_SNAPSHOTS).stdout
    assert "1 clean, 1 failed, 31 with accepted leaks" in output
    assert "FAILED test_many.py::test_both" in output
    assert output.count("diagnosed") == 2


def test_what_an_extension_loses_has_its_package_and_line_and_is_diagnosed_once(tmp_path, extension):
    suite = """
        import ctypes, leaky, pytest

        libc = ctypes.CDLL(None)

        @pytest.mark.parametrize("size", [100, 3000, 5000])
        def test_block(size):
            buffer = bytes(20_000)
            leaky.checksum(size, False)

        class Text(str):
            pass

        def test_reference():
            text = Text("order")
            leaky.measure(text, False)

        def test_ctypes():
            libc.malloc(100)
    """
    variables = {"PYTHONPATH": extension(sys.executable)["PYTHONPATH"]}
    output = run_pytest(tmp_path, "--leakhunt", variables=variables, test_c=suite, conftest=COUNTING_SNAPSHOTS).stdout
    rows = [re.split(" {2,}", line) for line in output.splitlines() if line.startswith("leak ")]
    assert [(*row[1:3], row[-2]) for row in rows] == [
        ("memory leaked by leaky", "test_c.py:9", "3"),
        ("memory leaked by test_c.test_ctypes", "test_c.py:19", "1"),
        ("test_c.Text leaked by leaky", "test_c.py:16", "1"),
    ], output
    assert (rows[0][3], rows[2][3], output.count("diagnosed")) == ("leaky", "leaky", 3)


def test_a_test_that_fails_under_a_tracer_still_fails_for_its_leak(tmp_path):
    suite = """
        import sys

        kept = []

        def test_leaks():
            assert not sys.gettrace()
            kept.append(bytes(1000))
    """
    output = run_pytest(tmp_path, "--leakhunt", test_shy=suite).stdout
    assert "test_shy.py:8   kept.append(bytes(1000))   (inferred)" in output, output


def test_bounded_caches_and_what_plugins_hold_take_no_snapshots(tmp_path):
    conftest = """
        class Recorder:
            def __init__(self):
                self.calls = []

            def pytest_runtest_call(self, item):
                self.calls.append(bytes(200))

        def pytest_configure(config):
            config.pluginmanager.register(Recorder())
    """
    plugin = """
        names = {}

        def pytest_runtest_setup(item):
            names[f"run {len(names)}"] = item.name
    """
    suite = """
        import functools, itertools, sqlite3, pytest

        database, serial = sqlite3.connect(":memory:"), itertools.count(1000)
        price = functools.lru_cache(maxsize=5000)(bytes)

        @pytest.mark.parametrize("number", range(20))
        def test_healthy(number):
            database.cursor().execute("select 1")
            price(next(serial))
    """
    conftest = textwrap.dedent(conftest) + textwrap.dedent(COUNTING_SNAPSHOTS)
    (installed := tmp_path / "site-packages").mkdir()
    (installed / "naming.py").write_text(textwrap.dedent(plugin))
    options, variables = ["--leakhunt", "-p", "naming"], {"PYTHONPATH": str(installed)}
    output = run_pytest(tmp_path, *options, variables=variables, conftest=conftest, test_db=suite).stdout
    assert ("20 clean\n" in output, "diagnosed" in output) == (True, False), output


def test_strictness_fails_what_was_not_checked_and_a_time_budget_lists_it(tmp_path):
    suite = """
        import itertools, time, pytest

        serial = itertools.count()

        def test_once():
            assert next(serial) == 0

        def test_slow():
            time.sleep(0.3)

        @pytest.mark.leaks_ok(reason="a registry")
        def test_exempt():
            pass

        def test_late():
            pass
    """
    done = run_pytest(tmp_path, "--leakhunt", "--leakhunt-time-budget=0.2s", "-k", "not once", test_left=suite)
    assert "NOT CHECKED  test_left.py::test_late: the time budget of 0.2 s is used up" in done.stdout
    assert done.returncode == 0
    done = run_pytest(tmp_path, "--leakhunt", "--leakhunt-strict", "-k", "not slow")
    assert "FAILED test_left.py::test_once - NOT CHECKED" in done.stdout and "1 failed, 2 passed" in done.stdout


def test_a_gate_that_would_check_nothing_does_not_pass(tmp_path):
    done = run_pytest(tmp_path, "--leakhunt-junit=out.xml", test_leaky=LEAKY)
    assert (done.returncode, "Add --leakhunt" in done.stdout) == (pytest.ExitCode.USAGE_ERROR, True)
    suite = """
        import pytest

        @pytest.mark.no_leaks(repeats="many")
        def test_first(): pass

        @pytest.mark.no_leaks(max_growth="1MB")
        def test_second(): pass

        @pytest.mark.no_leaks(5)
        def test_third(): pass
    """
    output = run_pytest(tmp_path, "test_marked.py", test_marked=suite).stdout
    assert "1 passed, 2 errors" in output
    assert "'many' is not a whole number" in output and "Its only argument is repeats" in output


def test_repeats_leave_later_tests_a_working_directory(tmp_path):
    suite = """
        import os

        def test_moves(tmp_path):
            os.chdir(tmp_path)

        def test_later():
            assert os.getcwd().endswith("test_moves0")
    """
    assert run_pytest(tmp_path, "--leakhunt", test_moving=suite).returncode == 0


def test_the_fixture_is_the_api(tmp_path):
    suite = """
        class Session:
            pass

        cache = {}

        def test_freed(leakhunt):
            cache["latest"] = session = Session()
            watched = leakhunt.watch(session)
            del session
            watched.assert_gone()
    """
    assert "test_fixture.cache[" in run_pytest(tmp_path, test_fixture=suite).stdout


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--leakhunt-repeats=0", "--leakhunt-repeats: '0' is not a whole number"),
        ("--leakhunt-time-budget=5", "--leakhunt-time-budget: '5' is not a duration"),
        ("--leakhunt-baseline=missing.json", "--leakhunt-update-baseline"),
    ],
)
def test_a_bad_option_stops_the_run_before_any_test(tmp_path, option, message):
    done = run_pytest(tmp_path, "--leakhunt", option, test_leaky=LEAKY)
    assert (done.returncode, message in done.stderr) == (pytest.ExitCode.USAGE_ERROR, True)
