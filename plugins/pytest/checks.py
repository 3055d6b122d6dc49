"""Runs a test as pytest would, checks it before its module's fixtures are torn down, and sums the checks up."""

import gc
import traceback
from contextlib import nullcontext
from pathlib import Path
from typing import Any, cast

import pytest
from _pytest.runner import call_and_report

from leakhunt.errors import LeakhuntError
from leakhunt.gate import output
from leakhunt.gate.measure.check import QUICK_SECONDS, Check
from leakhunt.gate.measure.earlier_leaks import EarlierLeaks
from leakhunt.gate.measure.platforms import NEEDS, can_check, require_platform
from leakhunt.gate.policy.decision import Policy
from leakhunt.gate.policy.settings import Settings, load_settings, parse_repeats
from leakhunt.gate.policy.sizes import parse_size, parse_tolerance
from leakhunt.gate.results import Result
from leakhunt.report.names import printable

from .plugin import MARKERS
from .repeat import OUTCOMES, Repeater, RepeatFailed

LISTED_WITHOUT_VERBOSE = 20
# The more tests there are, the quicker one must be to get the most repeats. That keeps a suite under ten plain runs.
QUICK_SUITE_SECONDS = 0.15
ERROR_ADVICE = "The test passed, but its check for leaks gave no answer. To go without one, mark the test leaks_ok."


def _settings(config: pytest.Config) -> Settings:
    def path(text: str) -> Path:
        return config.invocation_params.dir / text

    parsers = {"repeats": parse_repeats, "max_growth": parse_size, "tolerance": parse_tolerance}
    options: dict[str, Any] = {"update_baseline": config.getoption("leakhunt_update_baseline")}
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
        self._earlier_leaks = EarlierLeaks(self._policy.fails_at_any_size)
        self._results: list[Result] = []
        self._unchecked: dict[str, Result] = {}
        self._published: list[str] = []
        self._has_marked_tests = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if not (self._checks_all or item.get_closest_marker("no_leaks")) or item.config.getoption("setuponly"):
            return None
        if unchecked := _left_alone(item):
            self._unchecked[item.nodeid] = unchecked
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self._run(cast(pytest.Function, item), nextitem)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        _marked_repeats(item)

    def _run(self, item: pytest.Function, nextitem: pytest.Item | None) -> None:
        """_pytest.runner.runtestprotocol, with the teardown in two parts and the repeats between them."""
        log = item.ihook.pytest_runtest_logreport
        if not item._request:
            item._initrequest()
        call = call_and_report(item, "call", log=False) if call_and_report(item, "setup").passed else None
        if call and call.passed and not hasattr(call, "wasxfail"):
            teardown = call_and_report(item, "teardown", log=False, nextitem=item.parent)
            _attach(call, self._check(item) if teardown.passed else _not_checked(item, "its teardown failed"))
            log(report=call)
            teardown = _tear_down_the_rest(item, _next(item, nextitem)) or teardown
            log(report=teardown)
        else:
            if call:
                log(report=call)
            call_and_report(item, "teardown", nextitem=_next(item, nextitem))
        vars(item).update(_request=False, funcargs=None)

    def _check(self, item: pytest.Function) -> Result:
        repeats = _marked_repeats(item) or self._policy.settings.repeats
        quick = min(QUICK_SUITE_SECONDS / len(item.session.items), QUICK_SECONDS)
        # What the test left for the collector is finalized while pytest still listens for warnings.
        gc.collect(1)
        try:
            with Repeater(item) as repeater:
                check = Check(item.nodeid, repeats, repeater.fixture_names, self._earlier_leaks, quick, is_hurried=True)
                result = check.run(repeater.run)
        except RepeatFailed as error:
            return _not_checked(item, str(error))
        except pytest.exit.Exception:
            raise
        except OUTCOMES as error:
            return Result(item.nodeid, "inconclusive", reason=_explain(error), is_error=True)
        self._policy.apply(result)
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """It goes first, so that the result is on the report when xdist sends that."""
        if report.when == "call" and report.passed and report.nodeid in self._unchecked:
            _attach(report, self._unchecked.pop(report.nodeid))
        self._has_marked_tests |= "no_leaks" in report.keywords
        if hasattr(report, "leakhunt"):
            self._results.append(Result.from_dict(report.leakhunt))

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

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        terminalreporter.section("leakhunt")
        for lines in _listings(self._results):
            shown = lines if self._config.getoption("verbose") > 0 else lines[:LISTED_WITHOUT_VERBOSE]
            for line in shown:
                terminalreporter.line(printable(line))
            if len(shown) < len(lines):
                terminalreporter.line(f"and {len(lines) - len(shown)} more, which -v lists")
        for line in (*self._published, output.tally(self._results)):
            terminalreporter.line(line)


def _listings(results: list[Result]) -> list[list[str]]:
    return [
        [f"NOT CHECKED  {each.subject}: {each.reason}" for each in results if each.verdict == "inconclusive"],
        [f"{output.headline(leak)}  {each.subject}" for each in results for leak in each.leaks if not leak.fails],
        [f"FIXED  {holder}  {each.subject}" for each in results for holder in each.fixed],
    ]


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


def _attach(report: pytest.TestReport, result: Result) -> None:
    """xdist sends a report's attributes to the controller, if they are plain data."""
    vars(report)["leakhunt"] = result.as_dict()
    if result.fails:
        report.outcome, report.longrepr = "failed", output.describe(result)
    elif result.is_error:
        report.outcome, report.longrepr = "failed", f"{output.describe(result)}\n\n{ERROR_ADVICE}"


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
