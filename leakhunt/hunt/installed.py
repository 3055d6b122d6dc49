"""Finds the installed packages that a process has loaded, and tells which of them is the user's application."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np

from leakhunt.capture.linux.distributions import DEPTH, Distribution, installed_in, normalised
from leakhunt.capture.linux.sources import files_of
from leakhunt.capture.linux.target_files import FileView
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.verdict import Diagnosis
from leakhunt.heap.arrays import distinct
from leakhunt.heap.modules import Modules, split_installed
from leakhunt.heap.snapshot import COLUMNS, Snapshot
from leakhunt.plugins import provided


def record_packages(snapshot: Snapshot) -> None:
    """Nothing changes where the snapshot has them already, or the process's files are out of sight."""
    if not len(snapshot.packages):
        rows = [(folder + path, *each[:2]) for folder, each in _loaded(snapshot) for path in sorted(each.paths)]
        texts = snapshot.add_texts(text for row in rows for text in row)
        snapshot.packages = np.array([tuple(map(texts.get, row)) for row in rows], COLUMNS["packages"])


def record_app(snapshot: Snapshot, named: tuple[str, ...], earlier: History | None) -> None:
    """`named` has the names of distributions or of the packages that they are imported as.

    Paths start in the user's code, so a guess stands for all of a process's snapshots.
    """
    if earlier and not named:
        snapshot.process = replace(snapshot.process, app=earlier.censuses[-1].process.app)
        return
    loaded = [each for _, each in _loaded(snapshot)] if named or _has_only_installed_code(snapshot) else []
    chosen = {normalised(name) for name in named} or _likely_app(snapshot, loaded)
    paths = {path for each in loaded if normalised(each.name) in chosen for path in each.paths}
    modules = set(Modules(snapshot).names.values())
    app = sorted({*named, *(path.replace("/", ".") for path in paths)} & modules)
    snapshot.process = replace(snapshot.process, app=app)


def notes_on_app(diagnosis: Diagnosis, named: tuple[str, ...]) -> list[str]:
    app = sorted({name for census in diagnosis.censuses for name in census.process.app})
    if named and not app:
        return [f"No loaded package is called {' or '.join(named)}. Give --app the name that it is imported by."]
    if app and not named and diagnosis.findings:
        return [f"The installed package {' and '.join(app)} is taken for your own code. --app can name another."]
    return []


def _has_only_installed_code(snapshot: Snapshot) -> bool:
    """By its code and not its modules, since a notebook's cells are in none."""
    modules = Modules(snapshot)
    files = filter(None, map(snapshot.text, distinct(snapshot.codes["file_text"]).tolist()))
    own = [file for file in files if modules.is_user_file(file) and not file.startswith("<")]
    return bool(modules.main_file) and all(modules.is_launcher(file) or "sitecustomize" in file for file in own)


def _likely_app(snapshot: Snapshot, loaded: list[Distribution]) -> set[str]:
    """An application is what nothing else requires, and is no server for other code.

    Of several, it is the one that was started, or else the one that requires most of what is loaded.
    """
    if not loaded:  # finding the entry point reads every code object
        return set()
    names = {normalised(each.name) for each in loaded}
    required = {name for each in loaded for name in each.requires - {normalised(each.name)}}
    servers = set(map(normalised, provided("leakhunt.servers")))
    entry = _entry_package(snapshot)
    ranks = {
        normalised(each.name): (entry in each.paths, len(each.requires & names))
        for each in loaded
        if normalised(each.name) not in required | servers
    }
    best = [name for name, rank in ranks.items() if any(rank) and rank == max(ranks.values())]
    return set(best) if len(best) == 1 else set()


def _entry_package(snapshot: Snapshot) -> str | None:
    """The one that `python -m` runs, or that a command's script imports its function from."""
    modules = Modules(snapshot)
    if installed := split_installed(modules.main_file or ""):
        return re.split(r"[/.]", installed[1])[0]
    scripts = [
        obj
        for obj, file in snapshot.codes[["object", "file_text"]].tolist()
        if snapshot.text(file) == modules.main_file
    ]
    imported = [name for code in filter(None, map(snapshot.code, scripts)) for name in code.names]
    installed_names = {
        snapshot.text(name) for _, name, file in snapshot.modules.tolist() if split_installed(snapshot.text(file) or "")
    }
    return next((name.partition(".")[0] for name in imported if name in installed_names), None)


def _loaded(snapshot: Snapshot) -> list[tuple[str, Distribution]]:
    """Each with the folder that it is installed in."""
    files = filter(
        None, (split_installed(snapshot.text(file) or "") for file in snapshot.modules["file_text"].tolist())
    )
    paths: dict[str, set[str]] = {}
    for folder, path in files:
        parts = path.removesuffix(".py").split("/")
        paths.setdefault(folder, set()).update("/".join(parts[: depth + 1]) for depth in range(DEPTH))
    found = []
    for folder, in_use in sorted(paths.items()):
        with suppress(OSError):
            installed = _installed_in(files_of(snapshot.process)[0], folder)
            found += [(folder, each) for each in installed if each.paths & in_use]
    return found


@lru_cache(maxsize=16)
def _installed_in(view: FileView, folder: str) -> list[Distribution]:
    return installed_in(view, folder)
