"""The struct layouts of each CPython release, which tools/generate_layouts.py took from its headers."""

import json
from functools import cache
from pathlib import Path

Layout = dict[str, int]  # the fields of native/layout.h, in its order
ABSENT = -1


@cache
def _releases() -> dict[tuple[int, ...], Layout]:
    layout: Layout = {}
    releases = {}
    for version, changes in json.loads(Path(__file__).with_name("layouts.json").read_text()).items():
        layout = releases[tuple(map(int, version.split(".")))] = layout | changes
    return releases


def layout_for(version: tuple[int, int, int]) -> Layout | None:
    """The layout of that release, or else of the latest patch before it. It must be checked against the target."""
    earlier = [release for release in _releases() if release[:2] == version[:2] and release <= version]
    return _releases()[max(earlier)] if earlier else None


def supported_range() -> str:
    return "{}.{} to {}.{}".format(*min(_releases())[:2], *max(_releases())[:2])
