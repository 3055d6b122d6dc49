"""Advice on the standard library's tables, where it depends on what their entries are and on who added them."""

import sys

import pytest
from harness import TARGETS

from leakhunt.report.findings import contents

SCRIPT = TARGETS / "scenarios" / "borrowed_tables.py"


@pytest.fixture
def finding_of(start):
    def only_finding(name, python=sys.executable):
        (finding,) = start(python, SCRIPT, name).diagnose().findings
        return finding

    return only_finding


def test_threads_are_counted_with_where_they_wait_and_whose_they_are(finding_of, each_release):
    finding = finding_of("threads", each_release)
    (text,) = (each.text for each in finding.evidence if each.topic == "threads")
    assert text.startswith("80 of 81 threads wait in ") and "wait() <- " in text
    assert text.endswith("all on one Event of a pager.Client.")
    assert finding.advice.fix.endswith("upgrade pager.")
    assert " x threading.Thread" in contents(finding)


def test_finalizers_of_one_lasting_function_are_named_after_it(finding_of, each_release):
    finding = finding_of("finalizers", each_release)
    assert finding.leads[0][:2] == ("finalize of on_change", 1200)
    assert "again and again for on_change" in finding.advice.cause
    assert finding.advice.fix.endswith("upgrade pager.")


@pytest.mark.parametrize(
    ("name", "cause", "fix"),
    [
        ("cache", "The cache on template has no size limit", "Upgrade pager, or call it in a way"),
        ("exception", "raised again and again", "Upgrade pager. Until then, set error.__traceback__ to None"),
        ("loggers", "Your code never names getLogger", "upgrade it"),
    ],
)
def test_what_a_library_does_is_not_for_the_user_to_rewrite(finding_of, name, cause, fix):
    advice = finding_of(name).advice
    assert cause in advice.cause and fix in advice.fix


def test_weak_keys_that_something_else_keeps_are_not_blamed_on_their_values(finding_of):
    finding = finding_of("weak_keys")
    assert "notes" in finding.path
    assert "refers to its key" not in finding.advice.cause
