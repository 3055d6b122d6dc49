"""Loaded with `-p verdicts`: prints the tests that did not get the verdict that their file stands for."""

import json

import pytest

EXPECTED = {
    "suite_leaking.py": ("failed", "leak"),
    "suite_healthy.py": ("passed", "clean"),
    "suite_unrepeatable.py": ("passed", "inconclusive"),
}
right, wrong = [], []


def pytest_collection_modifyitems(items):
    for item in items:
        item.user_properties += [("holder", marker.args[0]) for marker in item.iter_markers("holder")]


def pytest_runtest_logreport(report):
    is_subtest = type(report) is not pytest.TestReport
    if report.failed or (report.when == "call" and not is_subtest):
        result = getattr(report, "leakhunt", {"verdict": None, "leaks": []})
        paths = [leak["finding"]["path"] or "" for leak in result["leaks"]]
        holders = [value for name, value in report.user_properties if name == "holder"]
        is_right = (
            (report.outcome, result["verdict"]) == EXPECTED[report.nodeid.partition("::")[0]]
            and len(paths) == len(holders)
            and all(map(str.__contains__, paths, holders))
        )
        (right if is_right else wrong).append(f"{report.nodeid}: {result['verdict']} {paths}")


def pytest_terminal_summary(terminalreporter):
    terminalreporter.line(f"verdicts: {json.dumps({'right': len(right), 'wrong': wrong})}")
