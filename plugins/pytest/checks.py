"""Runs a test as pytest would, checks it before its module's fixtures are torn down, and sums the checks up."""

import gc
import traceback
from collections.abc import Generator, Iterator
from contextlib import nullcontext
from dataclasses import replace
from math import inf
from pathlib import Path
from time import monotonic
from typing import Any, cast

import pytest
from _pytest.runner import call_and_report

from leakhunt import units
from leakhunt.errors import LeakhuntError
from leakhunt.gate import output
from leakhunt.gate.measure.check import Check
from leakhunt.gate.measure.experience import Experience
from leakhunt.gate.measure.platforms import NEEDS, can_check, require_platform
from leakhunt.gate.policy.decision import Policy
from leakhunt.gate.policy.settings import Settings, load_settings, parse_repeats
from leakhunt.gate.policy.sizes import parse_duration, parse_size, parse_tolerance
from leakhunt.gate.results import Result

from . import neighbours, summary
from .plugin import MARKERS
from .repeat import OUTCOMES, Repeater, RepeatFailed

# In seconds. A suite's tests share this, to look for leaks that not every run has. Two runs of each come on top.
SPARE_SECONDS = 2.0
ERROR_ADVICE = "The test passed, but its check for leaks gave no answer. To go without one, mark the test leaks_ok."


def _settings(config: pytest.Config) -> Settings:
    def path(text: str) -> Path:
        return config.invocation_params.dir / text

    parsers = {
        "repeats": parse_repeats,
        "max_growth": parse_size,
        "tolerance": parse_tolerance,
        "time_budget": parse_duration,
    }
    options: dict[str, Any] = {
        name: config.getoption(f"leakhunt_{name}") or None for name in ("update_baseline", "strict")
    }
    for name, parse in {**parsers, **dict.fromkeys(("baseline", "junit", "markdown"), path)}.items():
        if (text := config.getoption(f"leakhunt_{name}")) is not None:
            try:
                options[name] = parse(text)
            except ValueError as error:
                raise pytest.UsageError(f"--leakhunt-{name.replace('_', '-')}: {error}") from error
    folder = config.invocation_params.dir
    return load_settings(folder if folder.is_relative_to(config.rootpath) else config.rootpath, **options)


def _marked_repeats(item: pytest.Item) -> int | None:
    marker = item.get_closest_marker("no_leaks")
    given = [*marker.args, *marker.kwargs.values()] if marker else []
    try:
        if marker and (len(given) > 1 or marker.kwargs.keys() - {"repeats"}):
            raise ValueError("Its only argument is repeats.")
        return parse_repeats(given[0]) if given and given[0] is not None else None
    except ValueError as error:
        pytest.fail(f"Bad no_leaks marker: {error}", pytrace=False)


class Checks:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._checks_all = config.getoption("leakhunt") or config.getoption("leakhunt_update_baseline")
        try:
            if self._checks_all:
                require_platform()
            self._policy = Policy(_settings(config))
        except LeakhuntError as error:
            raise pytest.UsageError(str(error)) from error
        self._experience = Experience(self._policy.fails_at_any_size)
        self._seconds_spent = 0.0
        self._tests_to_check = 0
        self._results: list[Result] = []
        self._unchecked: dict[str, Result] = {}
        self._published: list[str] = []
        self._has_marked_tests = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if not self._is_wanted(item) or item.config.getoption("setuponly"):
            return None
        if unchecked := _left_alone(item):
            self._unchecked[item.nodeid] = unchecked
            return None
        function = cast(pytest.Function, item)
        if not neighbours.run_if_forked(item, nextitem, lambda *_, **__: list(self._run(function, nextitem=None))):
            item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
            for report in self._run(function, nextitem):
                item.ihook.pytest_runtest_logreport(report=report)
            item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        _marked_repeats(item)

    def _run(self, item: pytest.Function, nextitem: pytest.Item | None) -> Iterator[pytest.TestReport]:
        """_pytest.runner.runtestprotocol, with the teardown in two parts and the repeats between them."""
        if not item._request:
            item._initrequest()
        yield (setup := call_and_report(item, "setup", log=False))
        call = call_and_report(item, "call", log=False) if setup.passed else None
        if call and call.passed and not hasattr(call, "wasxfail"):
            teardown = call_and_report(item, "teardown", log=False, nextitem=item.parent)
            start = monotonic()
            result = self._check(item) if teardown.passed else _not_checked(item, "its teardown failed")
            self._attach(call, replace(result, seconds=monotonic() - start))
            yield call
            yield _tear_down_the_rest(item, _next(item, nextitem)) or teardown
        else:
            if call:
                yield call
            yield call_and_report(item, "teardown", log=False, nextitem=_next(item, nextitem))
        vars(item).update(_request=False, funcargs=None)

    def _check(self, item: pytest.Function) -> Result:
        settings = self._policy.settings
        deadline = monotonic() + (settings.time_budget or inf) - self._seconds_spent

        def run_within_budget() -> None:
            if monotonic() > deadline:
                raise RepeatFailed(f"the time budget of {units.duration(settings.time_budget or 0)} is used up")
            repeater.run()

        # What the test left for the collector is finalized while pytest still listens for warnings.
        gc.collect(1)
        try:
            with neighbours.without_coverage(), Repeater(item) as repeater:
                result = Check(
                    item.nodeid,
                    repeats=_marked_repeats(item) or settings.repeats,
                    runner=lambda: neighbours.as_runner(item.config, repeater.fixture_names()),
                    experience=self._experience,
                    share_seconds=SPARE_SECONDS / self._count_wanted(item.session),
                ).run(run_within_budget)
        except RepeatFailed as error:
            return _not_checked(item, str(error))
        except pytest.exit.Exception:
            raise
        except OUTCOMES as error:
            return Result(item.nodeid, "inconclusive", reason=_explain(error), is_error=True)
        self._policy.apply(result)
        return result

    def _count_wanted(self, session: pytest.Session) -> int:
        self._tests_to_check = self._tests_to_check or max(sum(map(self._is_wanted, session.items)), 1)
        return self._tests_to_check

    def _is_wanted(self, item: pytest.Item) -> bool:
        return bool(self._checks_all or item.get_closest_marker("no_leaks"))

    def _attach(self, report: pytest.TestReport, result: Result) -> None:
        """xdist sends a report's attributes to the controller, if they are plain data."""
        result.is_error |= self._policy.settings.strict and result.verdict == "inconclusive"
        vars(report)["leakhunt"] = result.as_dict()
        if result.fails:
            report.outcome, report.longrepr = "failed", output.describe(result)
        elif result.is_error:
            report.outcome, report.longrepr = "failed", f"{output.describe(result)}\n\n{ERROR_ADVICE}"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """It goes first, so that the result is on the report when xdist sends that."""
        if report.when == "call" and report.passed and report.nodeid in self._unchecked:
            self._attach(report, self._unchecked.pop(report.nodeid))
        self._has_marked_tests |= "no_leaks" in report.keywords
        if hasattr(report, "leakhunt"):
            self._results.append(Result.from_dict(report.leakhunt))
            self._seconds_spent += self._results[-1].seconds

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(self._config, "workerinput") or self._config.getoption("collectonly"):
            return
        if not (self._checks_all or self._has_marked_tests or self._results) and session.testscollected:
            self._published = ["Error: no test is marked no_leaks, so nothing was checked. Add --leakhunt."]
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR
            return
        self._results.sort(key=lambda result: result.subject)
        try:
            self._published = self._policy.publish(self._results)
        except LeakhuntError as error:
            self._published, session.exitstatus = [str(error)], pytest.ExitCode.INTERNAL_ERROR

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> Generator[None, None, None]:
        """It wraps pytest's own, so that the table comes after the line that pytest has for each failure."""
        is_verbose = self._config.getoption("verbose") > 0
        with nullcontext() if is_verbose else summary.one_failure_a_leak(terminalreporter):
            yield
        terminalreporter.section("leakhunt")
        lines = summary.lines(self._results, self._policy.settings.root, is_verbose)
        for line in (*lines, *self._published, output.tally(self._results)):
            terminalreporter.line(line)


def _left_alone(item: pytest.Item) -> Result | None:
    """The marker that is nearest to the test decides, so a test can differ from its class or module."""
    marker = next((marker for marker in item.iter_markers() if marker.name in MARKERS), None)
    if marker and marker.name == "leaks_ok":
        return Result(item.nodeid, "exempt", reason=str(marker.kwargs.get("reason", next(iter(marker.args), ""))))
    if not can_check():
        return _not_checked(item, f"it needs {NEEDS}")
    if not isinstance(item, pytest.Function):
        return _not_checked(item, "it is not a test function")
    if getattr(item.obj, "is_hypothesis_test", False):
        return _not_checked(item, "Hypothesis runs other examples each time")
    if item.get_closest_marker("flaky"):
        return _not_checked(item, "it is marked flaky")
    return None


def _not_checked(item: pytest.Item, reason: str) -> Result:
    return Result(item.nodeid, "inconclusive", reason=reason)


def _explain(error: BaseException) -> str:
    if isinstance(error, LeakhuntError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"the check raised {error!r} at {place.filename}:{place.lineno}"


def _next(item: pytest.Item, nextitem: pytest.Item | None) -> pytest.Item | None:
    return None if item.session.shouldfail or item.session.shouldstop else nextitem


def _tear_down_the_rest(item: pytest.Item, nextitem: pytest.Item | None) -> pytest.TestReport | None:
    """Ends the wider fixtures that the next test has no use for. Returns a report if that fails."""

    def tear_down() -> None:
        with capture.item_capture("teardown", item) if capture else nullcontext():
            item.session._setupstate.teardown_exact(nextitem)

    capture = item.config.pluginmanager.get_plugin("capturemanager")
    call = pytest.CallInfo.from_call(tear_down, "teardown", reraise=(pytest.exit.Exception, KeyboardInterrupt))
    return item.ihook.pytest_runtest_makereport(item=item, call=call) if call.excinfo else None
