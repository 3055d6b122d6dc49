"""What runs beside the checked code and keeps things of its own. Plugins add to it; docs/plugins.md says how."""

from dataclasses import dataclass, field

from leakhunt.plugins import provided


@dataclass(frozen=True)
class Tool:
    """A test runner, one of its plugins, or a mocking library."""

    packages: tuple[str, ...] = ()  # or dotted names of modules; what these hold is not the checked code's
    held_for_tests: tuple[str, ...] = ()  # attributes and keys under which it holds what is the tests' after all
    record_types: tuple[str, ...] = ()  # dotted names of types whose contents are no leak, whoever holds them


@dataclass(frozen=True)
class Runner:
    """What the caller of a check knows of the objects around the checked code. They go by their ids."""

    names: dict[int, str] = field(default_factory=dict)  # of those that the code reaches only through its runner
    plugins: frozenset[int] = frozenset()
    tools: tuple[Tool, ...] = ()  # besides those that are known anyway


BUILT_IN = [Tool(packages=("leakhunt", "leakhunt_plugins")), Tool(record_types=("unittest.mock._CallList",))]


def known_tools() -> list[Tool]:
    return [*BUILT_IN, *provided("leakhunt.tools")]
