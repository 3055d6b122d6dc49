"""The plugin beside plugins that record, patch or fork."""

import re
import sys

import pytest
from installs import install
from test_plugin import run_pytest

SUITE = """
    import os, pytest

    kept = []

    def test_snapshot(snapshot):
        assert {"total": 3} == snapshot

    def test_benchmark(benchmark):
        assert benchmark(sum, [1, 2]) == 3

    @pytest.mark.forked
    def test_forked():
        os.environ["FORKED"] = "yes"

    def test_after_the_fork():
        assert "FORKED" not in os.environ

    def test_fake_files(fs):
        fs.create_file("/orders")

    def test_leaks_among_fake_files(fs_module):
        assert not os.path.exists("/proc")
        kept.append(bytes(1000))
"""


def test_healthy_tests_pass_and_are_recorded_once_and_a_leak_is_found(tmp_path):
    # pytest-forked cannot send the reports of pytest 9.2.
    packages = install(
        tmp_path / "site-packages", "pytest<9", "syrupy", "pytest-benchmark", "pytest-forked", "pyfakefs"
    )
    plugins = "leakhunt_plugins.pytest.plugin,syrupy,pytest_benchmark.plugin,pytest_forked,pyfakefs.pytest_plugin"
    variables = {"PYTHONPATH": str(packages), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": plugins}
    options = ["--leakhunt", "--snapshot-update", "--benchmark-max-time=0.01", "test_beside.py"]
    output = run_pytest(tmp_path, *options, variables=variables, test_beside=SUITE).stdout
    assert "5 clean, 1 failed\n" in output and re.search(r"leak +test_beside.kept +test_beside.py:24 ", output), output
    assert "1 snapshot generated" in output and "benchmark: 1 tests" in output


@pytest.mark.parametrize("core", ["ctrace", "sysmon"] if sys.version_info >= (3, 12) else ["ctrace"])
def test_repeats_add_nothing_to_coverage(tmp_path, core):
    library = """
        calls = []

        def greet():
            if calls:
                return "again"
            calls.append(None)
    """
    suite = """
        import greeting, threading

        def test_in_a_thread():
            thread = threading.Thread(target=greeting.greet)
            thread.start()
            thread.join()
    """
    options = ["--leakhunt", "--cov=greeting", "--cov-report=term-missing"]
    output = run_pytest(tmp_path, *options, variables={"COVERAGE_CORE": core}, greeting=library, test_it=suite).stdout
    assert re.search(r"greeting.py +5 +1 +80% +6\n", output), output
