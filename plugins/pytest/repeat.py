"""Runs a test again, with new function-scoped fixtures, and leaves no trace of it in pytest's reports."""

import logging
import os
import shutil
import sys
import threading
import warnings
import zipimport
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from typing import Any

import pytest
from _pytest import tmpdir
from _pytest.fixtures import FixtureDef

from . import neighbours

OUTCOMES = (Exception, SystemExit, pytest.fail.Exception, pytest.skip.Exception)
# pytest's own bookkeeping around each phase costs several times as much as a quick test.
BOOKKEEPERS = {
    *("capturemanager", "logging-plugin", "skipping", "unraisableexception", "threadexception", "assertion"),
    "_cov_contexts",  # pytest-cov's, which writes to its database
}
IMPORT_CACHES: list[dict[str, Any]] = [sys.path_importer_cache, getattr(zipimport, "_zip_directory_cache", {})]
# From pytest 7.3 on, tmp_path's teardown reads this entry of the test's stash, and deletes it.
TMP_PATH_OUTCOMES = getattr(tmpdir, "tmppath_result_key", None)
# These releases add a finalizer whenever a wider fixture is asked for, unless the test's request has it already.
KEEPS_EVERY_REQUEST = pytest.version_tuple < (8, 2)


class RepeatFailed(Exception):
    pass


class _QuietHooks:
    """A node's hooks, without those by which subtests report themselves."""

    def __init__(self, hooks: Any) -> None:
        self._hooks = hooks

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = hook = getattr(self._hooks, name)
        return hook

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Any:
        if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            raise call.excinfo.value
        return self._hooks.pytest_runtest_makereport(item=item, call=call)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        pass


class Repeater(ExitStack):
    """Enter it once the test's first run is torn down. It puts back what it changes in pytest."""

    def __init__(self, item: pytest.Function) -> None:
        super().__init__()
        self._item = item
        self._runs = 1
        self._capture = item.config.pluginmanager.get_plugin("capturemanager")
        self._setup, self._call, self._teardown = (self._hook(phase) for phase in ("setup", "call", "teardown"))
        fixtures = item._request._fixture_defs
        self._has_tmp_path = "tmp_path" in fixtures and fixtures["tmp_path"].func.__module__ == "_pytest.tmpdir"
        self._wider_fixtures = [fixture for fixture in fixtures.values() if fixture.cached_result]
        # Each run would add to these.
        self._records: list[list[Any]] = [item._report_sections, item.user_properties, item.own_markers]
        self._records += neighbours.records(item.config)
        self._lengths = list(map(len, self._records))
        # Assertion rewriting notes the name of every module that is imported.
        self._module_names = getattr(item.config.pluginmanager.rewrite_hook, "_marked_for_rewrite_cache", {})
        self._module_name_count = len(self._module_names)
        self._import_cache_lengths = list(map(len, IMPORT_CACHES))
        self._real_files = neighbours.RealFiles()

    def __enter__(self) -> "Repeater":
        session = self._item.session
        self._real_files.turn_on()
        self.callback(self._real_files.turn_off)
        self._folder = os.readlink("/proc/self/cwd")
        patch = self.enter_context(pytest.MonkeyPatch.context())
        real_hooks = session.gethookproxy
        patch.setitem(vars(session), "gethookproxy", cache(lambda path: _QuietHooks(real_hooks(path))))
        patch.setattr(sys, "unraisablehook", lambda _: None)
        patch.setattr(threading, "excepthook", lambda _: None)
        neighbours.quieten(session.config, patch)
        # Stands in for pytest's handlers: with none at all, logging.basicConfig() would add one for good.
        logging.root.addHandler(handler := logging.NullHandler())
        self.callback(logging.root.removeHandler, handler)
        return self

    def _hook(self, phase: str) -> Any:
        item, plugins = self._item, self._item.config.pluginmanager
        name = f"pytest_runtest_{phase}"
        logging_plugin = plugins.get_plugin("logging-plugin")
        needs_logging = "caplog" in item._request._fixture_defs or getattr(logging_plugin, "log_level", None)
        unwanted = BOOKKEEPERS - {"logging-plugin"} if needs_logging else BOOKKEEPERS
        wanted = {each.plugin for each in getattr(item.ihook, name).get_hookimpls() if each.plugin_name not in unwanted}
        everyone = {each.plugin for each in getattr(plugins.hook, name).get_hookimpls()}
        return plugins.subset_hook_caller(name, everyone - wanted)

    def fixture_names(self) -> dict[int, str]:
        """By the ids of the values of the fixtures that outlive a run."""
        return {
            id(fixture.cached_result[0]): f"fixture {fixture.argname!r}"
            for fixture in self._wider_fixtures
            if fixture.cached_result
        }

    def run(self) -> None:
        item = self._item
        self._runs += 1
        self._renew()
        finalizers = [len(fixture._finalizers) for fixture in self._wider_fixtures]
        self._real_files.turn_off()
        try:
            with self._captured(), warnings.catch_warnings(record=True):
                try:
                    self._setup(item=item)
                    self._call(item=item)
                finally:
                    self._teardown(item=item, nextitem=item.parent)
            # unittest notes what a test raises, and goes on.
            for raised in vars(item).pop("_excinfo", None) or ():
                raise raised.value
        except pytest.exit.Exception:
            raise
        except OUTCOMES as error:
            raise RepeatFailed(f"it cannot be repeated: run {self._runs} raised {type(error).__name__}") from None
        finally:
            self._real_files.turn_on()
            self._forget(finalizers)

    def _renew(self) -> None:
        item = self._item
        item._initrequest()
        if TMP_PATH_OUTCOMES:
            item.stash[TMP_PATH_OUTCOMES] = {}
        if KEEPS_EVERY_REQUEST:
            item._request._fixture_defs.update(
                {each.argname: each for each in self._wider_fixtures if each.cached_result}
            )
        # A method gets a new instance of its class, unless a plugin has wrapped it.
        instance = vars(item).get("_instance", getattr(vars(item).get("_obj"), "__self__", None))
        if instance is not None and item.obj == getattr(instance, item.originalname, None):
            vars(item).pop("_instance", None)
            item.obj = None

    @contextmanager
    def _captured(self) -> Iterator[None]:
        if not self._capture:
            yield
            return
        self._capture.resume_global_capture()
        try:
            yield
        finally:
            self._capture.suspend_global_capture(in_=False)
            self._capture.read_global_capture()

    def _forget(self, finalizers: list[int]) -> None:
        item = self._item
        vars(item).pop("_excinfo", None)
        for record, length in zip(self._records, self._lengths, strict=True):
            del record[length:]
        # A wider fixture keeps a finalizer for each narrower one that has used it, even after that one has ended.
        for fixture, length in zip(self._wider_fixtures, finalizers, strict=True):
            fixture._finalizers[length:] = [each for each in fixture._finalizers[length:] if not _is_spent(each)]
        while len(self._module_names) > self._module_name_count:
            self._module_names.popitem()
        # Later tests start where the first run left off, and not in a folder that is about to be removed.
        with suppress(OSError):
            os.chdir(self._folder)
        self._remove_temporary_folders()

    def _remove_temporary_folders(self) -> None:
        # Each run gets the same tmp_path, empty, so that nothing grows merely because its name differs.
        if self._has_tmp_path and (folder := self._item.funcargs.get("tmp_path")):
            shutil.rmtree(str(folder), ignore_errors=True)
            next_numbers = getattr(vars(self._item.config)["_tmp_path_factory"], "_next_number", {})
            for prefix, number in next_numbers.items():
                if os.path.basename(str(folder)).lower() == f"{prefix}{number - 1}":
                    next_numbers[prefix] = number - 1
        # The import system remembers each folder and archive that it has searched, even once it is gone.
        for known, length in zip(IMPORT_CACHES, self._import_cache_lengths, strict=True):
            for path in list(known)[length:]:
                if not os.path.exists(path):
                    known.pop(path, None)


def _is_spent(finalizer: object) -> bool:
    fixture = getattr(finalizer.func, "__self__", None) if isinstance(finalizer, partial) else None
    return isinstance(fixture, FixtureDef) and fixture.cached_result is None
