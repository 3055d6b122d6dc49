"""Test tools, whose growth is not that of the code under test. This imports none of them."""

from leakhunt.gate.measure.tools import Tool

TOOLS = [
    Tool(
        packages=("pytest", "_pytest", "pluggy"),
        # These are a fixture's value, a test's class and instance, and its arguments.
        held_for_tests=("cached_result", "_obj", "_instance", "funcargs"),
    ),
    # pytest's plugins need no entry, since a run knows its own. These work for a plugin, and also without one.
    Tool(packages=("execnet", "coverage", "hypothesis")),
    Tool(record_types=("mock.mock._CallList",)),
]
