"""The other plugins of a pytest run: what they hold, and what a repeat must not have them do again."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType, ModuleType
from typing import Any

import pytest
from _pytest import runner

from leakhunt.gate.measure.tools import Runner, Tool
from leakhunt.heap.modules import split_installed

RunProtocol = Callable[..., list[pytest.TestReport]]
CLASSIFIER = "Framework :: Pytest"
# sys.monitoring has this many tools. BRANCH comes last, since from 3.14 it stands for the two before it.
MONITORING_TOOLS = 6
COVERAGE_EVENTS = ("PY_START", "PY_RESUME", "PY_RETURN", "LINE", "JUMP", "BRANCH_LEFT", "BRANCH_RIGHT", "BRANCH")


def as_runner(config: pytest.Config, names: dict[int, str]) -> Runner:
    """Every registered plugin is a tool, but for the project's own modules and fixtures' values."""
    manager = config.pluginmanager
    plugins = [each for each in manager.get_plugins() if each is not None]
    modules = {each.__name__ for each in plugins if isinstance(each, ModuleType) and not _is_the_projects(each)}
    # A library that merely comes with a plugin, as anyio does, may have leaks of its own.
    only_for_tests = [plugin for plugin, distribution in manager.list_plugin_distinfo() if _is_for_pytest(distribution)]
    modules |= {name.partition(".")[0] for name in map(_module_name, only_for_tests) if _is_installed(name)}
    instances = {id(each) for each in plugins if not isinstance(each, ModuleType)}
    own_fixtures = {id(each) for each in plugins if id(each) in names and not _is_installed(type(each).__module__)}
    return Runner(names, frozenset(instances - own_fixtures), (Tool(packages=tuple(modules)),))


def _is_the_projects(module: ModuleType) -> bool:
    return module.__name__.rpartition(".")[2] == "conftest" or not _is_installed(module.__name__)


def _is_for_pytest(distribution: Any) -> bool:
    metadata = distribution.metadata
    return metadata["Name"].lower().startswith("pytest") or CLASSIFIER in metadata.get_all("Classifier", [])


def _module_name(plugin: object) -> str:
    return plugin.__name__ if isinstance(plugin, ModuleType) else plugin.__module__


def _is_installed(module: str) -> bool:
    """One that is not may be the very project that is being tested."""
    return bool(split_installed(getattr(sys.modules.get(module), "__file__", None) or ""))


def records(config: pytest.Config) -> list[list[Any]]:
    """Lists that each run would add to, and whose entries end up in a report. syrupy counts its assertions."""
    assertions = getattr(getattr(config, "_syrupy", None), "_assertions", None)
    return [assertions] if isinstance(assertions, list) else []


def quieten(config: pytest.Config, patch: pytest.MonkeyPatch) -> None:
    """pytest-benchmark then calls its function once and records nothing, as under --benchmark-disable."""
    if benchmarks := getattr(config, "_benchmarksession", None):
        patch.setattr(benchmarks, "disabled", True, raising=False)


@contextmanager
def without_coverage() -> Iterator[None]:
    """The first run has been measured. The repeats are quicker without, and add no lines that a plain run lacks."""
    tracer = sys.gettrace()
    with _without_coverage_events(), _without_coverage_in_new_threads():
        if not _is_coverages(tracer):
            yield
            return
        sys.settrace(None)
        try:
            yield
        finally:
            sys.settrace(tracer)


def _is_coverages(tracer: object) -> bool:
    return str(getattr(tracer, "__module__", type(tracer).__module__)).startswith("coverage")


@contextmanager
def _without_coverage_in_new_threads() -> Iterator[None]:
    start_measuring, is_over = threading.gettrace(), False
    if not (start_measuring and _is_coverages(start_measuring)):
        yield
        return

    def wait(frame: FrameType, event: Any, argument: object) -> Any:
        """A pool's thread may outlive the repeats, and what it does for later tests must be measured."""
        return start_measuring(frame, event, argument) if is_over else None

    threading.settrace(wait)
    try:
        yield
    finally:
        is_over = True
        threading.settrace(start_measuring)


@contextmanager
def _without_coverage_events() -> Iterator[None]:
    """From Python 3.12, coverage may listen to sys.monitoring and have no tracer."""
    monitoring: Any = getattr(sys, "monitoring", None)
    tools = [each for each in range(MONITORING_TOOLS) if monitoring and monitoring.get_tool(each) == "coverage.py"]
    with ExitStack() as restore:
        for tool in tools:
            for event in filter(None, (getattr(monitoring.events, name, None) for name in COVERAGE_EVENTS)):
                if callback := monitoring.register_callback(tool, event, None):
                    restore.callback(monitoring.register_callback, tool, event, callback)
        yield


class RealFiles:
    """A wider fixture of pyfakefs keeps its fake files on between runs, when a check needs the real ones."""

    def __init__(self) -> None:
        patchers = getattr(sys.modules.get("pyfakefs.fake_filesystem_unittest"), "Patcher", None)
        patcher = getattr(patchers, "PATCHER", None)
        self._patcher: Any = patcher if getattr(patcher, "_patching", False) else None

    def turn_on(self) -> None:
        if self._patcher:
            self._patcher.pause()

    def turn_off(self) -> None:
        if self._patcher:
            self._patcher.resume()


def run_if_forked(item: pytest.Item, nextitem: pytest.Item | None, protocol: RunProtocol) -> bool:
    """Has pytest-forked run the test if it is to. Its child calls `protocol` in place of pytest's own."""
    forked = sys.modules.get("pytest_forked")
    if not (forked and item.config.pluginmanager.is_registered(forked)):
        return False
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "runtestprotocol", protocol)
        return bool(forked.pytest_runtest_protocol(item=item, nextitem=nextitem))
