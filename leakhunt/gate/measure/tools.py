"""What runs beside the checked code and keeps things of its own. Plugins add to it; docs/plugins.md says how."""

from dataclasses import dataclass

from leakhunt.plugins import provided


@dataclass(frozen=True)
class Tool:
    """A test runner, one of its plugins, or a mocking library."""

    packages: tuple[str, ...] = ()  # top-level names; what these hold is not the checked code's
    held_for_tests: tuple[str, ...] = ()  # attributes and keys under which it holds what is the tests' after all
    record_types: tuple[str, ...] = ()  # dotted names of types whose contents are no leak, whoever holds them


BUILT_IN = [Tool(packages=("leakhunt", "leakhunt_plugins")), Tool(record_types=("unittest.mock._CallList",))]


def known_tools() -> list[Tool]:
    return [*BUILT_IN, *provided("leakhunt.tools")]
