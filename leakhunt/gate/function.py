"""Finds the function that `leakhunt check` is given, and checks it."""

import asyncio
import importlib
import importlib.util
import inspect
import os
import sys
import time
import tracemalloc
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from functools import reduce
from pathlib import Path
from types import ModuleType

from leakhunt.errors import LeakhuntError
from leakhunt.gate.measure.check import Check
from leakhunt.gate.measure.counters import bytes_counted, meter
from leakhunt.gate.measure.tools import Runner
from leakhunt.gate.policy.settings import Settings
from leakhunt.gate.results import Budget, Result

# tracemalloc slows every allocation, so only the first calls are traced.
PEAK_CALLS, PEAK_SECONDS = 10, 2.0

Function = Callable[[], object]


class BadTarget(LeakhuntError):
    """The command line names no function that can be checked."""


def load_function(target: str) -> Function:
    """From `package.module:function` or `path.py:function`. What importing it raises is passed on."""
    where, _, name = target.removesuffix("()").replace("::", ":").rpartition(":")
    is_relative_module = where.startswith(".") and not where.endswith(".py")
    if not where or not name or is_relative_module:
        raise BadTarget(f"{target!r} names no function.", "Write it like shop.jobs:run or scripts/job.py:main.")
    sys.path.insert(0, os.getcwd())
    sys.argv = [where]  # a main() may parse it
    module = _import_file(Path(where)) if where.endswith(".py") else _import_module(where)
    try:
        function: object = reduce(getattr, name.split("."), module)
    except AttributeError as error:
        raise BadTarget(f"{where} has no {name}.", "Check its spelling.") from error
    if not callable(function) or not _needs_no_arguments(function):
        raise BadTarget(
            f"{name} cannot be called with no arguments.", "Write a function that calls it, and check that."
        )
    return function


def _needs_no_arguments(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind()
    except TypeError:
        return False
    except ValueError:  # written in C, with no signature
        pass
    return True


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise BadTarget(f"There is no module {name}.", "Install it, run from its folder, or give its path.") from error


def _import_file(path: Path) -> ModuleType:
    """Under the name that the project itself imports it by, so that paths and fingerprints are the same."""
    if not path.is_file():
        raise BadTarget(f"There is no file {path}.", "Check its spelling.")
    path = path.absolute()
    top = next(folder for folder in path.parents if not (folder / "__init__.py").is_file())
    sys.path.insert(0, str(top))
    name = ".".join(path.relative_to(top).with_suffix("").parts).removesuffix(".__init__")
    if top != path.parent:
        return importlib.import_module(name)
    # A script may have the name of a module that is loaded already, such as queue.py.
    name = name if name not in sys.modules else f"{name}_script"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def calling(function: Function, name: str) -> Iterator[tuple[Callable[[], None], Runner]]:
    """Yields a way to call it, and what a Check needs to know of that way.

    All the calls of an async function share one event loop, as in a server, so tasks left behind show.
    """

    async def wait_for(awaitable: Awaitable[object]) -> None:
        await awaitable

    def call() -> None:
        returned = function()
        if inspect.isawaitable(returned):
            _refuse_running_loop(returned)
            loop.run_until_complete(wait_for(returned))
        elif inspect.isgenerator(returned) or inspect.isasyncgen(returned):
            raise BadTarget("Calling a generator runs none of it.", "Write a function that reads it, and check that.")

    with closing(asyncio.new_event_loop()) as loop:
        try:
            yield call, Runner({id(function): name, id(loop): "the event loop"})
        finally:
            if tasks := asyncio.all_tasks(loop):
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(tasks, timeout=1))


def _refuse_running_loop(awaitable: Awaitable[object]) -> None:
    if asyncio._get_running_loop():
        if inspect.iscoroutine(awaitable):
            awaitable.close()
        raise BadTarget("An event loop is running already.", "Write `for _ in leakhunt.repeats(): await ...`.")


def check_function(subject: str, function: Function, settings: Settings, html: Path | None = None) -> Result:
    counting = nullcontext() if settings.max_retained is None else bytes_counted()
    with calling(function, subject) as (call, runner), counting:
        check = Check(subject, settings.repeats, lambda: runner, html=html)
        before = 0 if settings.max_retained is None else meter().read().allocated  # it takes a full collection
        budgets = [] if settings.max_peak is None else [Budget("peak", _peak(call), settings.max_peak)]
        result = check.run(call)
    if settings.max_retained is not None:
        budgets.append(Budget("retained", max(check.allocated - before, 0), settings.max_retained))
    return replace(result, budgets=budgets)


def _peak(call: Callable[[], None]) -> int:
    """The most that one of the first calls has in use at once, beyond what was in use before it."""
    was_tracing, peak, deadline = tracemalloc.is_tracing(), 0, time.perf_counter() + PEAK_SECONDS
    tracemalloc.start()
    try:
        for _ in range(PEAK_CALLS):
            tracemalloc.reset_peak()
            before, _ = tracemalloc.get_traced_memory()
            call()
            peak = max(peak, tracemalloc.get_traced_memory()[1] - before)
            if time.perf_counter() > deadline:
                break
    finally:
        if not was_tracing:
            tracemalloc.stop()
    return peak
