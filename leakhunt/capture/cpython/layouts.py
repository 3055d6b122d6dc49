"""The struct layouts of each CPython release, which tools/generate_layouts.py took from its headers."""

import json
from functools import cache
from pathlib import Path

from leakhunt.capture.arch import processor

Layout = dict[str, int]  # the fields of walker/runtime/layout.h, in its order
ABSENT = -1
TABLE = f"layouts_{processor.MACHINE}.json"


@cache
def _releases(is_free_threaded: bool) -> dict[tuple[int, ...], Layout]:
    layout: Layout = {}
    releases = {}
    for version, changes in json.loads(Path(__file__).with_name(TABLE).read_text()).items():
        layout = layout | changes
        if layout["is_free_threaded"] == is_free_threaded:
            releases[tuple(map(int, version.removesuffix("t").split(".")))] = layout
    return releases


def layout_for(version: tuple[int, int, int], *, is_free_threaded: bool = False) -> Layout | None:
    """The layout of that release, or else of the latest patch before it. It must be validated against the target."""
    releases = _releases(is_free_threaded)
    earlier = [release for release in releases if release[:2] == version[:2] and release <= version]
    return releases[max(earlier)] if earlier else None


def supported_range(*, is_free_threaded: bool = False) -> str:
    releases = _releases(is_free_threaded)
    oldest, newest = ("{}.{}".format(*release) for release in (min(releases), max(releases)))
    return oldest if oldest == newest else f"{oldest} to {newest}"
