"""Tells the user's own code from the standard library and from installed packages."""

import posixpath

from leakhunt.heap.snapshot import Snapshot

PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/")


class Modules:
    def __init__(self, snapshot: Snapshot) -> None:
        rows = [(obj, snapshot.text(name), snapshot.text(file)) for obj, name, file in snapshot.modules.tolist()]
        self.names = {obj: name for obj, name, _ in rows if name}
        self._packages_by_file = {file: (name or "").partition(".")[0] for _, name, file in rows}
        # Every interpreter imports `encodings` from its standard library, and never freezes the package.
        encodings = next((file for _, name, file in rows if name == "encodings" and file), None)
        self._libraries = (posixpath.dirname(posixpath.dirname(encodings)) + "/",) if encodings else ()
        self.of_user = {obj for obj, name, file in rows if name == "__main__" or (file and self.is_user_file(file))}

    def is_user_file(self, filename: str) -> bool:
        is_library = filename.startswith(("<frozen ", *self._libraries))
        return not is_library and not any(folder in filename for folder in PACKAGE_FOLDERS)

    def package_of_file(self, filename: str) -> str | None:
        """A file of the user's that is no module counts as the script's. Generated code has no package."""
        if package := self._packages_by_file.get(filename):
            return package
        return "__main__" if self.is_user_file(filename) and not filename.startswith("<") else None
