"""Loads what installed plugins provide. docs/plugins.md lists the entry points."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any

from leakhunt.errors import LeakhuntError


@cache
def provided(group: str) -> list[Any]:
    """Each entry point of the group names a list. These are the items of them all."""
    items: list[Any] = []
    for entry in sorted(entry_points(group=group), key=lambda entry: entry.name):
        try:
            items += entry.load()
        except (Exception, SystemExit) as error:
            raise LeakhuntError(
                f"The plugin {entry.value} does not load: {error!r}.", "Repair or uninstall it."
            ) from error
    return items
