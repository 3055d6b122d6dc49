"""Reads what is installed in a folder of the target's: each distribution's name, version, files and requirements."""

import re
from collections import Counter
from contextlib import suppress
from email.parser import HeaderParser
from typing import NamedTuple

from leakhunt.capture.linux.target_files import FileView

# In bytes. The longest lists of files have a few million.
FILE_LIMIT = 20_000_000
# The file with the headers, and the one with the paths. Debian's packages have the older form.
FORMS = {".dist-info": ("METADATA", "RECORD"), ".egg-info": ("PKG-INFO", "top_level.txt")}
# A namespace such as google/cloud/ is shared by many distributions, down to this depth.
DEPTH = 3


class Distribution(NamedTuple):
    name: str
    version: str
    paths: set[str]  # the files and folders that it alone has, with no `/` at the end
    requires: set[str]  # as `normalised` spells them, optional ones too


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def installed_in(view: FileView, folder: str) -> list[Distribution]:
    """Those that cannot be read are left out."""
    found = []
    for entry in sorted(view.names_in(folder)):
        if names := FORMS.get(entry[entry.rfind(".") :]):
            with suppress(OSError, ValueError):
                found.append(_distribution(*(_read(view, f"{folder}{entry}/{name}") for name in names)))
    owners = Counter(path for each in found for path in each.paths)

    def is_topmost_own(path: str) -> bool:
        return owners[path] == 1 and owners[path.rpartition("/")[0]] != 1

    return [each._replace(paths=set(filter(is_topmost_own, each.paths))) for each in found]


def _read(view: FileView, path: str) -> str:
    with view.open(path) as file:
        return file.read(FILE_LIMIT).decode()


def _distribution(metadata: str, listing: str) -> Distribution:
    headers = HeaderParser().parsestr(metadata)
    if not (headers["Name"] and headers["Version"]):
        raise ValueError("it has no name or no version")
    starts = {tuple(line.partition(",")[0].split("/")[:DEPTH]) for line in listing.splitlines()}
    paths = {"/".join(parts[: depth + 1]).removesuffix(".py") for parts in starts for depth in range(len(parts))}
    requires = {normalised(re.split(r"[^\w.-]", each)[0]) for each in headers.get_all("Requires-Dist", [])}
    return Distribution(headers["Name"], headers["Version"], paths, requires)
