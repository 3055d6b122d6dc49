"""Tells the user's own code from the standard library and from installed packages. This loads no numpy."""

from __future__ import annotations

import posixpath
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leakhunt.heap.snapshot import Snapshot

INSTALLED = re.compile(r"(.*/(?:site|dist)-packages/)(.*)", re.DOTALL)
LAUNCHER = re.compile(r"(^|/)bin/[^/]+(?<!\.py)$")


def split_installed(filename: str) -> tuple[str, str] | None:
    """For a file of an installed package: the folder that has the packages, and its path in that."""
    return (found[1], found[2]) if (found := INSTALLED.match(filename)) else None


class Modules:
    def __init__(self, snapshot: Snapshot) -> None:
        names, files = (snapshot.texts(snapshot.modules[column]) for column in ("name_text", "file_text"))
        rows = list(zip(snapshot.modules["object"].tolist(), names, files, strict=True))
        self.names = {obj: name for obj, name, _ in rows if name}
        self._packages_by_file = {file: (name or "").partition(".")[0] for _, name, file in rows}
        # Every interpreter imports `encodings` from its standard library, and never freezes the package.
        encodings = next((file for _, name, file in rows if name == "encodings" and file), None)
        self._libraries = (posixpath.dirname(posixpath.dirname(encodings)) + "/",) if encodings else ()
        self.main_file = next((file for _, name, file in rows if name == "__main__"), None)
        self._app = tuple(name.replace(".", "/") + end for name in snapshot.process.app for end in ("/", ".py"))
        self.of_user = {obj for obj, name, file in rows if name == "__main__" or (file and self.is_user_file(file))}

    def is_user_file(self, filename: str) -> bool:
        if installed := split_installed(filename):
            return installed[1].startswith(self._app)
        return not filename.startswith(("<frozen ", *self._libraries))

    def is_launcher(self, filename: str) -> bool:
        """Whether it is the script that pip wrote for a package's command."""
        return filename == self.main_file and bool(LAUNCHER.search(filename))

    def short_name(self, filename: str) -> str:
        """A library's file goes by its path within the folder that it is imported from."""
        installed = split_installed(filename)
        return installed[1] if installed else filename.removeprefix("".join(self._libraries))

    def package_of_file(self, filename: str) -> str | None:
        """A file of the user's that is no module counts as the script's. Generated code has no package."""
        if package := self._packages_by_file.get(filename):
            return package
        return "__main__" if self.is_user_file(filename) and not filename.startswith("<") else None
