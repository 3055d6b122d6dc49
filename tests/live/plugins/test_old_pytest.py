"""The plugin under the oldest pytest that it supports, and under one that is older."""

import os
import shutil

import pytest
from installs import install
from test_plugin import LEAKY, SUITES, run_pytest, verdicts_in

REMEDY = "needs pytest 7.0 or later, and this is pytest 6.2.5. Upgrade pytest"


def only_with(folder):
    """The other plugins that are installed need a newer pytest, so only leakhunt's is loaded."""
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")])),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "leakhunt_plugins.pytest.plugin",
        # These releases rewrite assertions with parts of `ast` that newer interpreters lack.
        "PYTEST_ADDOPTS": "--assert=plain",
    }


@pytest.fixture(scope="module")
def too_old(tmp_path_factory):
    return only_with(install(tmp_path_factory.mktemp("pytest"), "pytest==6.2.5"))


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    return only_with(install(tmp_path_factory.mktemp("pytest"), "pytest==7.0.0", "pluggy==1.0.0"))


def test_too_old_a_pytest_runs_as_before(tmp_path, too_old):
    done = run_pytest(tmp_path, variables=too_old, test_leaky=LEAKY)
    assert (done.returncode, "1 passed" in done.stdout, "leakhunt" in done.stdout + done.stderr) == (0, True, False)


@pytest.mark.parametrize("option", ["--leakhunt", "--leakhunt-repeats=5"])
def test_too_old_a_pytest_refuses_an_option_wherever_it_is_given(tmp_path, too_old, option):
    typed = run_pytest(tmp_path, option, variables=too_old, test_leaky=LEAKY)
    (tmp_path / "pyproject.toml").write_text(f'[tool.pytest.ini_options]\naddopts = "{option}"')
    for done in (typed, run_pytest(tmp_path, variables=too_old)):
        assert (done.returncode, REMEDY in done.stderr) == (pytest.ExitCode.USAGE_ERROR, True), done.stderr


def test_too_old_a_pytest_refuses_only_the_tests_that_ask_for_a_check(tmp_path, too_old):
    suite = """
        import pytest

        def test_plain(): pass

        def test_fixture(leakhunt): pass

        @pytest.mark.no_leaks
        class TestMarked:
            def test_marked(self): pass

            @pytest.mark.leaks_ok(reason="a registry")
            def test_exempt(self): pass
    """
    output = run_pytest(tmp_path, "--strict-markers", "-rN", variables=too_old, test_asking=suite).stdout
    assert ("2 passed, 2 errors" in output, output.count(REMEDY)) == (True, 2), output


@pytest.mark.long
def test_the_oldest_pytest_gives_the_same_verdicts(tmp_path, oldest):
    shutil.copytree(SUITES, tmp_path, dirs_exist_ok=True)
    # Of the leaks, these depend on how pytest keeps fixtures and instances.
    chosen = "(not suite_leaking or fixture or instance or unittest) and not asyncio and not anyio"
    output = run_pytest(tmp_path, "--leakhunt", "-p", "verdicts", "-k", chosen, variables=oldest).stdout
    verdicts = verdicts_in(output)
    assert (verdicts["wrong"], verdicts["right"] >= 48) == ([], True), output


def test_the_oldest_pytest_takes_no_snapshots_for_a_wider_fixture(tmp_path, oldest):
    suite = """
        import sys

        def test_first(tmp_path): pass

        def test_nothing_was_analysed():
            assert "numpy" not in sys.modules
    """
    done = run_pytest(tmp_path, "--leakhunt", variables=oldest, test_light=suite)
    assert (done.returncode, "2 clean" in done.stdout) == (0, True), done.stdout
