"""Loads what installed plugins provide. docs/plugins.md lists the entry points."""

from functools import cache
from typing import Any

from leakhunt.errors import LeakhuntError

KINDS = ("blame", "causes", "containers", "limits", "native_causes", "readers", "servers", "tools", "types")
GROUPS = [f"leakhunt.{kind}" for kind in KINDS]


@cache
def provided(group: str) -> list[Any]:
    """Each entry point of the group names a list. These are the items of them all."""
    items: list[Any] = []
    for entry in sorted(_installed()[group], key=lambda entry: entry.name):
        try:
            items += entry.load()
        except (Exception, SystemExit) as error:
            raise LeakhuntError(
                f"The plugin {entry.value} does not load: {error!r}.", "Repair or uninstall it."
            ) from error
    return items


@cache
def _installed() -> dict[str, Any]:
    """This reads the metadata of every installed package, so it is done once for all groups, and as late as may be."""
    from importlib.metadata import entry_points

    found = entry_points()
    return {group: found.select(group=group) for group in GROUPS}
