"""Which leaks fail a check, by the project's ignore rules, budgets and baseline; and where the results go."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from leakhunt import units
from leakhunt.gate import destinations, output
from leakhunt.gate.policy.baseline import Baseline, load_baseline
from leakhunt.gate.policy.settings import Settings
from leakhunt.gate.results import Leak, Result


class Policy:
    def __init__(self, settings: Settings) -> None:
        """Raises LeakhuntError for a file that cannot be read or written."""
        self.settings = settings
        self._baseline: Baseline | None = None
        if settings.baseline:
            is_first = settings.update_baseline and not settings.baseline.exists()
            self._baseline = Baseline() if is_first else load_baseline(settings.baseline)
        for path in (settings.junit, settings.markdown, settings.baseline if settings.update_baseline else None):
            if path:
                destinations.prepare(path)

    def apply(self, result: Result) -> None:
        settings = self.settings
        for leak in result.leaks:
            if rule := next((rule for rule in settings.ignore if rule.matches(result.subject, leak)), None):
                leak.status, leak.remark = "ignored", rule.reason or ""
        leaks = [leak for leak in result.leaks if leak.status != "ignored"]
        is_within_budget = 0 < sum(leak.bytes_per_run for leak in leaks) <= settings.max_growth
        for leak in leaks:
            if is_within_budget:
                leak.status, leak.remark = "within budget", f"The budget is {units.size(settings.max_growth)} per run."
            elif settings.update_baseline:
                leak.status = "known"
            elif self._baseline:
                self._baseline.compare(result, leak, settings.tolerance)
        if self._baseline:
            result.fixed = self._baseline.fixed_in(result)

    @property
    def fails_at_any_size(self) -> Callable[[str, Leak], bool] | None:
        """Tells which leaks of which subjects do. It is None if the size of any leak may save it."""
        if self.settings.baseline or self.settings.max_growth:
            return None
        return lambda subject, leak: not any(rule.matches(subject, leak) for rule in self.settings.ignore)

    def publish(self, results: Sequence[Result]) -> list[str]:
        """Writes the files that were asked for, and returns the lines to print."""
        settings, lines = self.settings, []
        if settings.update_baseline and settings.baseline and self._baseline:
            self._baseline.update(results, settings.tolerance)
            self._baseline.save(settings.baseline)
            lines.append(f"Wrote {units.counted(len(self._baseline.leaks), 'known leak')} to {settings.baseline}.")
        if settings.junit:
            destinations.write(settings.junit, output.junit(results))
        if settings.markdown:
            destinations.write(settings.markdown, output.markdown(results, settings.root))
        in_actions = os.environ.get("GITHUB_ACTIONS") == "true"
        if settings.annotations or (settings.annotations is None and in_actions):
            lines += output.annotations(results, Path(os.environ.get("GITHUB_WORKSPACE", settings.root)))
        return lines
