"""Settings, sizes, baselines and the formats for CI."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from leakhunt.diagnose.finding import Advice, Finding, Package, Source, fingerprint_of
from leakhunt.errors import LeakhuntError
from leakhunt.gate import output, summary
from leakhunt.gate.policy.baseline import Baseline, KnownLeak, load_baseline
from leakhunt.gate.policy.decision import Policy
from leakhunt.gate.policy.settings import IgnoreRule, Settings, load_settings
from leakhunt.gate.policy.sizes import Tolerance, parse_duration, parse_size
from leakhunt.gate.results import Leak, Result

# As release 0.1.0 writes it. Every later release must read this.
VERSION_1 = """{
  "format": "leakhunt baseline",
  "version": 1,
  "leaks": {
    "id of shop.cache": {
      "kind": "retained",
      "holder": "shop.cache",
      "bytes_per_run": {
        "test_a": 1000,
        "test_b": 4000
      },
      "note": "until the rewrite"
    }
  }
}
"""


class NamedFinding(Finding):
    """Its fingerprint can be read in a baseline."""

    @property
    def fingerprint(self):
        return f"id of {self.identity}"


def result(subject, *, source=None, **sizes):
    def leak(name, size):
        holder = name if "." in name else f"shop.{name}"
        figures = {"pid": 1, "types": [], "objects": 0, "bytes": size, "bytes_per_second": size, "trend": ""}
        advice = Advice(name, name)
        finding = NamedFinding(
            "retained", path=f"{holder}[*]", identity=holder, advice=advice, source=source, **figures
        )
        return Leak(finding, size)

    return Result(subject, "leak" if sizes else "clean", leaks=[leak(*each) for each in sizes.items()])


@pytest.fixture
def baseline(tmp_path):
    (tmp_path / "known.json").write_text(VERSION_1)
    return tmp_path / "known.json"


@pytest.mark.parametrize(
    ("text", "size"),
    [
        (4096, 4096),
        ("10MB", 10**7),
        ("10 MiB", 10 * 2**20),
        ("1.5g", 1_500_000_000),
        (" 2\N{NO-BREAK SPACE}kb ", 2000),
        ("1,000,000 bytes", 10**6),
        ("64Ki", 65536),
    ],
)
def test_sizes_as_people_type_them(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "-1", "1.5", "1,5MB", "1,500 MB", "MB", "10 MBs", "nan", "9" * 400, True])
def test_what_is_no_size_or_is_ambiguous_is_refused(text):
    with pytest.raises(ValueError, match="is not a size"):
        parse_size(text)


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), (" 10 Min", 600), ("1h30m", 5400), ("1.5 hours", 5400)])
def test_durations_as_people_type_them(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", 10, "0s", "-1m", "5ms", "1,5m", "m", "30s1m"])
def test_what_is_no_duration_or_has_no_unit_is_refused(text):
    with pytest.raises(ValueError, match="is not a duration"):
        parse_duration(text)


def test_settings_come_from_the_nearest_file_and_options_override_them(tmp_path):
    text = '[tool.leakhunt]\nrepeats = 7\nmax-peak = "1MB"\nbaseline = "known.json"\ntolerance = "10%"\n'
    (tmp_path / "pyproject.toml").write_text(text, "utf-8-sig")
    settings = load_settings(tmp_path / "tests", repeats=9, max_peak=None)
    assert (settings.repeats, settings.max_peak, settings.tolerance) == (9, 10**6, Tolerance(share=0.1))
    assert settings.baseline == tmp_path / "known.json"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("max_peak = 1", "'max_peak'.*Did you mean max-peak"),
        ("repeats = 0", "'repeats'.*above zero"),
        ("tolerance = 0.1", "'tolerance'.*percentage"),
        ("annotations = 'no'", "'annotations'.*neither true nor false"),
        ("ignore = [{ pth = 'a' }]", "'ignore'.*Did you mean path"),
        ("ignore = [{ reason = 'a' }]", "would ignore every leak"),
        ("max-peak = 10MB", "Cannot read.*line 2"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, line, message):
    (tmp_path / "pyproject.toml").write_text(f"[tool.leakhunt]\n{line}")
    with pytest.raises(LeakhuntError, match=message):
        load_settings(tmp_path)


@pytest.mark.parametrize(
    ("rule", "matches"),
    [
        (IgnoreRule(path="shop.cache"), True),
        (IgnoreRule(path="shop.cache[*]"), True),
        (IgnoreRule(path="shop.c"), False),
        (IgnoreRule(path="shop.*", test="a.py::test_a"), True),
        (IgnoreRule(path="shop.*", test="b.py::*"), False),
    ],
)
def test_ignore_rules(rule, matches):
    checked = result("a.py::test_a[1]", cache=1000)
    Policy(Settings(ignore=(rule,))).apply(checked)
    assert checked.fails != matches


@pytest.mark.parametrize(
    ("checked", "statuses", "fixed"),
    [
        (result("test_a", cache=1200), ["known"], []),
        (result("test_a", cache=1300), ["grown"], []),
        (result("test_new", cache=4000), ["known"], []),
        (result("test_a", **{"alias.cache": 1000}), ["known"], []),
        (result("test_a", cache=1000, **{"other.cache": 1000}), ["known", "new"], []),
        (result("test_a", **{"alias.cache": 1000, "other.cache": 1000}), ["known", "new"], []),
        (result("test_a", queue=10), ["new"], ["shop.cache"]),
        (Result("test_a", "inconclusive"), [], []),
    ],
)
def test_comparing_with_a_baseline(baseline, checked, statuses, fixed):
    Policy(Settings(baseline=baseline)).apply(checked)
    assert ([leak.status for leak in checked.leaks], checked.fixed) == (statuses, fixed)


@pytest.mark.parametrize(("is_the_same", "status"), [(True, "known"), (False, "new")])
def test_another_path_is_known_only_if_the_old_one_leads_to_no_other_object(baseline, monkeypatch, is_the_same, status):
    monkeypatch.setitem(sys.modules, "shop", shop := SimpleNamespace(cache={}))
    checked = result("test_a", **{"alias.cache": 1000})
    checked.leaks[0].address = id(shop.cache if is_the_same else shop)
    Policy(Settings(baseline=baseline)).apply(checked)
    assert checked.leaks[0].status == status


def test_a_note_follows_its_leak_to_another_path(baseline):
    Policy(Settings(baseline=baseline, update_baseline=True)).publish([result("test_a", **{"alias.cache": 1000})])
    assert load_baseline(baseline).leaks["id of alias.cache"].note == "until the rewrite"


def test_an_update_changes_only_what_was_checked_and_has_moved(baseline):
    def update(*results):
        Policy(Settings(baseline=baseline, update_baseline=True, annotations=False)).publish(results)

    update(result("test_a", cache=1100), Result("test_b", "inconclusive"))
    assert baseline.read_text() == VERSION_1
    update(result("test_a"), result("test_b", cache=100))
    assert json.loads(baseline.read_text())["leaks"]["id of shop.cache"]["bytes_per_run"] == {"test_b": 100}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "later leakhunt"),
        ("leakhunt baseline", "other", "not a leakhunt baseline"),
        ('"test_b"', '"test_a"', "'test_a' twice"),
        ("1000", '"much"', r"id of shop.cache \(shop.cache\), for test_a, 'much' is not a size"),
        ('"kind"', '<<<<<<< HEAD\n"kind"', "line 6.*merge conflict"),
    ],
)
def test_a_bad_baseline_is_refused(baseline, old, new, message):
    baseline.write_text(VERSION_1.replace(old, new))
    with pytest.raises(LeakhuntError, match=message):
        load_baseline(baseline)


def test_names_stay_text_in_every_format():
    name = "a.`|\\|<b>[x](y)\n::error::100%\x1b\x00\ud800"
    results = [result(name, source=Source("/project/a,b.py", 3), **{name: 100})]
    assert "<b>[x](y)" in ElementTree.fromstring(output.junit(results).encode()).find("*/*/failure").text
    html = MarkdownIt("commonmark").enable("table").render(output.markdown(results, Path("/project")))
    assert (html.count("<td>"), "<b>" in html, "<a" in html) == (9, False, False)
    (annotation,) = output.annotations(results, Path("/project"))
    assert annotation.isprintable()
    assert ",file=a%2Cb.py,line=3::" in annotation


def test_an_ignore_rule_matches_a_path_as_an_earlier_release_spelled_it():
    (leak,) = result("test_a", cache=1000).leaks
    rule = IgnoreRule(path="app.cache[*].body")
    assert not rule.matches("test_a", leak)
    assert rule.matches("test_a", replace(leak, finding=replace(leak.finding, former_path="app.cache[*].body")))


@pytest.mark.parametrize(("size", "status"), [(4000, "known"), (9000, "grown")])
def test_a_baseline_that_has_the_parts_of_a_leak_knows_their_sum(size, status):
    parts, whole, baseline = result("test_a", cache=1000, index=3000), result("test_a", cache=size), Baseline()
    tolerance, (leak,) = Settings().tolerance, whole.leaks
    baseline.update([parts], tolerance)
    leak.finding.former_fingerprints.append("id of shop.index")
    baseline.compare(whole, leak, tolerance)
    assert (leak.status, baseline.fixed_in(whole)) == (status, [])


def lost_by(culprit, subject):
    checked = result(subject, cache=100)
    (leak,) = checked.leaks
    formers = [fingerprint_of("native", "lost")]
    finding = replace(leak.finding, kind="native", path=None, identity=f"memory leaked by {culprit}")
    checked.leaks = [Leak(replace(finding, former_fingerprints=formers), 100, culprit=culprit, former_holder="lost")]
    return checked


def status_in(baseline, checked):
    baseline.compare(checked, checked.leaks[0], Settings().tolerance)
    return checked.leaks[0].status


def test_accepting_what_one_package_loses_accepts_nothing_of_anothers():
    baseline = Baseline()
    baseline.update([lost_by("multidict", "test_a")], Settings().tolerance)
    assert status_in(baseline, lost_by("multidict", "test_new")) == "known"
    assert status_in(baseline, lost_by("ujson", "test_a")) == "new"


def test_a_released_entry_for_lost_blocks_accepts_them_only_in_the_tests_that_it_lists():
    baseline = Baseline({fingerprint_of("native", "lost"): KnownLeak("native", "lost", {"test_a": 100})})
    assert [status_in(baseline, lost_by("ujson", subject)) for subject in ("test_a", "test_b")] == ["known", "new"]


@pytest.mark.parametrize(
    "rule",
    [IgnoreRule(path="lost"), IgnoreRule(path="lost, with no owner"), IgnoreRule(fingerprint="894a4ddeafab0555")],
)
def test_an_ignore_rule_matches_a_leak_as_an_earlier_release_named_it(rule):
    assert rule.matches("test_a", lost_by("ujson", "test_a").leaks[0])


def test_a_half_updated_baseline_does_not_allow_a_leak_twice():
    checked = result("test_new", cache=1900)
    checked.leaks[0].finding.former_fingerprints.append("old")
    entries = {"old": {"test_a": 1000}, "id of shop.cache": {"test_b": 1000}}
    baseline = Baseline({key: KnownLeak("retained", "shop.cache", sizes) for key, sizes in entries.items()})
    assert status_in(baseline, checked) == "grown"


def test_a_leak_has_one_row_however_many_tests_have_it():
    results = [result(f"test_{size}", source=Source("/project/shop.py", 3), cache=size) for size in range(100, 400)]
    results.append(result("test_b", source=Source("/env/site-packages/web/pool.py", 7), **{"web.pool": 5}))
    results[-1].leaks[0].finding.packages.append(Package("web", "2.1"))
    assert summary.table(results, Path("/project")) == [
        "STATUS  HOLDER      LINE           PACKAGE         PER RUN  TESTS  ID",
        "leak    shop.cache  shop.py:3               100 B to 399 B    300  id of shop.cache",
        "leak    web.pool    web/pool.py:7  web 2.1             5 B      1  id of web.pool",
    ]
    markdown = output.markdown(results, Path("/project"))
    assert (markdown.count("\n| leak |"), "/project" in markdown, "` shop.py:3 `" in markdown) == (2, False, True)


@pytest.mark.parametrize(("second", "status"), [(2000, "grown"), (50, "known")])
def test_leaks_that_had_one_entry_must_fit_in_it_together(second, status):
    checked = result("test_a", first=2000, second=second)
    for leak in checked.leaks:
        leak.culprit, leak.finding = leak.holder, replace(leak.finding, former_fingerprints=["id of lost"])
    released = Baseline({"id of lost": KnownLeak("native", "lost", {"test_a": 2008})})
    for leak in checked.leaks:
        released.compare(checked, leak, Settings().tolerance)
    assert [leak.status for leak in checked.leaks] == [status, status]


def test_a_report_starts_with_the_leak_that_fails():
    checked = result("test_a", cache=10_000, orders=100)
    checked.leaks[0].status, checked.leaks[1].status = "known", "new"
    assert output.describe(checked).startswith("NEW LEAK")


def test_an_empty_baseline_is_called_so(tmp_path):
    (path := tmp_path / "baseline.json").write_text("\n")
    with pytest.raises(LeakhuntError, match="is empty"):
        load_baseline(path)
