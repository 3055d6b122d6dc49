"""The pytest plugin's options, markers and fixture. Every pytest run loads this, so it imports the rest on demand.

It must load in any release of pytest, however old.
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from .checks import Checks

CHECKS = "leakhunt-checks"
MARKERS = ("no_leaks", "leaks_ok")
# The repeats rely on how pytest has set tests up and torn them down since this release, the first with version_tuple.
IS_TOO_OLD = not hasattr(pytest, "version_tuple")
TOO_OLD = (
    f"leakhunt's plugin needs pytest 7.0 or later, and this is pytest {pytest.__version__}."
    " Upgrade pytest, or use `leakhunt check` or the functions of `import leakhunt`, which need no plugin."
)
VALUE_OPTIONS = {
    "repeats": ("N", "runs of each test to measure (default: as many as leave no doubt)"),
    "max-growth": ("SIZE", "steady growth to allow for each run (default: 0)"),
    "baseline": ("FILE", "fail only on a leak that is not in this file, or has grown"),
    "tolerance": ("AMOUNT", "how much a known leak may grow (default: 25%%)"),
    "time-budget": ("DURATION", "stop checking after this long in all, such as 5m, and list the tests that are left"),
    "junit": ("FILE", "write the leak checks as JUnit XML"),
    "markdown": ("FILE", "write a Markdown summary"),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    add: Callable[..., None] = parser.getgroup("leakhunt", "memory leaks").addoption
    add("--leakhunt", action="store_true", help="repeat each test, and fail it if its memory keeps growing")
    add("--leakhunt-update-baseline", action="store_true", help="check every test, and accept the leaks found")
    add("--leakhunt-strict", action="store_true", help="fail a test that could not be checked")
    for name, (metavar, explanation) in VALUE_OPTIONS.items():
        add(f"--leakhunt-{name}", metavar=metavar, help=explanation)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "no_leaks(repeats=None): check this test for leaks, even without --leakhunt")
    config.addinivalue_line("markers", "leaks_ok(reason): do not repeat this test or check it for leaks")
    if any(value for name, value in vars(config.option).items() if name.startswith("leakhunt")):
        _checks(config)
    else:
        config.pluginmanager.register(_RefuseMarker() if IS_TOO_OLD else _WaitForMarker(config))


def _checks(config: pytest.Config) -> Checks:
    if IS_TOO_OLD:
        raise pytest.UsageError(TOO_OLD)
    from .checks import Checks

    if not config.pluginmanager.has_plugin(CHECKS):
        config.pluginmanager.register(Checks(config), CHECKS)
    checks = config.pluginmanager.get_plugin(CHECKS)
    assert isinstance(checks, Checks)
    return checks


class _RefuseMarker:
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        nearest = next((marker.name for marker in item.iter_markers() if marker.name in MARKERS), None)
        if nearest == "no_leaks":
            pytest.fail(TOO_OLD, pytrace=False)


class _WaitForMarker:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if any(item.get_closest_marker("no_leaks") for item in session.items):
            _checks(self._config)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """xdist's controller collects nothing, and learns of the marker from a worker's report."""
        if hasattr(report, "leakhunt") and not self._config.pluginmanager.has_plugin(CHECKS):
            _checks(self._config).pytest_runtest_logreport(report)


@pytest.fixture
def leakhunt() -> ModuleType:
    """leakhunt's API: assert_no_leaks, repeats, no_leaks, watch, no_cycles and why."""
    from leakhunt.gate.measure.platforms import NEEDS, can_check

    if IS_TOO_OLD:
        pytest.fail(TOO_OLD, pytrace=False)
    if not can_check():
        pytest.skip(f"leakhunt needs {NEEDS}")
    from leakhunt import api

    return api
