"""The other plugins of a pytest run: what they hold, and what a repeat must not have them do again."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import pytest
from _pytest import runner

from leakhunt.gate.measure.tools import Runner, Tool
from leakhunt.heap.modules import split_installed

RunProtocol = Callable[..., list[pytest.TestReport]]
CLASSIFIER = "Framework :: Pytest"


def as_runner(config: pytest.Config, names: dict[int, str]) -> Runner:
    """Every registered plugin is a tool, but for a conftest.py: that is a part of the tests."""
    manager = config.pluginmanager
    plugins = [each for each in manager.get_plugins() if each is not None]
    modules = {each.__name__ for each in plugins if isinstance(each, ModuleType) and not _is_conftest(each)}
    # A library that merely comes with a plugin, as anyio does, may have leaks of its own.
    only_for_tests = [plugin for plugin, distribution in manager.list_plugin_distinfo() if _is_for_pytest(distribution)]
    modules |= {name.partition(".")[0] for name in map(_module_name, only_for_tests) if _is_installed(name)}
    instances = frozenset(id(each) for each in plugins if not isinstance(each, ModuleType))
    return Runner(names, instances, (Tool(packages=tuple(modules)),))


def _is_conftest(module: ModuleType) -> bool:
    return module.__name__.rpartition(".")[2] == "conftest"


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
    if not getattr(tracer, "__module__", type(tracer).__module__).startswith("coverage"):
        yield
        return
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(tracer)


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
