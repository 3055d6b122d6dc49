"""The [tool.leakhunt] table of pyproject.toml."""

import difflib
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from leakhunt.diagnose.finding import fingerprint_of
from leakhunt.errors import LeakhuntError
from leakhunt.gate.policy.sizes import Tolerance, parse_duration, parse_size, parse_tolerance
from leakhunt.gate.results import Leak, no_owner
from leakhunt.patterns import matches

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

DEFAULT_BASELINE = "leakhunt-baseline.json"


@dataclass(frozen=True)
class IgnoreRule:
    """Matches a leak if all the patterns that it has do."""

    path: str | None = None
    test: str | None = None
    fingerprint: str | None = None
    reason: str | None = None

    def matches(self, subject: str, leak: Leak) -> bool:
        former = leak.former_holder or leak.holder
        return (
            _matches(self.path, leak.path, *leak.finding.spellings, former, leak.finding.path or no_owner(former))
            and _matches(self.test, subject, subject.partition("[")[0])
            and _matches(self.fingerprint, leak.fingerprint, fingerprint_of(leak.finding.kind, former))
        )


def _matches(pattern: str | None, *texts: str) -> bool:
    return pattern is None or matches(pattern, *texts)


def parse_repeats(value: object) -> int:
    if not (str(value).isdecimal() and int(str(value)) > 0):
        raise ValueError(f"{value!r} is not a whole number above zero.")
    return int(str(value))


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError(f"{value!r} must be text in quotes, and not empty.")
    return value


def _path(value: object) -> Path:
    return Path(_text(value))


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{value!r} is neither true nor false.")
    return value


def _rules(value: object) -> tuple[IgnoreRule, ...]:
    if not isinstance(value, list):
        raise ValueError('It must be a list, like [{ path = "shop.cache.*" }].')
    return tuple(map(_rule, value))


def _rule(value: object) -> IgnoreRule:
    table = value if isinstance(value, dict) else {"path": value}
    for key in table:
        _require_known(key, [each.name for each in fields(IgnoreRule)])
    if not set(table) - {"reason"}:
        raise ValueError("A rule with no path, test or fingerprint would ignore every leak.")
    return IgnoreRule(**{key: _text(text) for key, text in table.items()})


def _require_known(key: str, known: Collection[str]) -> None:
    if key not in known:
        close = difflib.get_close_matches(key.lower(), known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(known)}."
        raise ValueError(f"There is no key {key!r}. {hint}")


def _setting(parse: Callable[[object], object], default: object = None) -> Any:
    return field(default=default, metadata={"parse": parse})


@dataclass(frozen=True)
class Settings:
    repeats: int | None = _setting(parse_repeats)
    max_growth: int = _setting(parse_size, 0)
    max_retained: int | None = _setting(parse_size)
    max_peak: int | None = _setting(parse_size)
    baseline: Path | None = _setting(_path)
    tolerance: Tolerance = _setting(parse_tolerance, Tolerance(share=0.25))
    junit: Path | None = _setting(_path)
    markdown: Path | None = _setting(_path)
    annotations: bool | None = _setting(_switch)  # None: only in GitHub Actions
    ignore: tuple[IgnoreRule, ...] = _setting(_rules, ())
    strict: bool = _setting(_switch, False)
    time_budget: float | None = _setting(parse_duration)  # in seconds
    update_baseline: bool = False
    root: Path = Path()  # of the project


def load_settings(start: Path, **options: Any) -> Settings:
    """From the nearest pyproject.toml at or above `start`. Options that are not None take precedence."""
    file = next((file for folder in (start, *start.parents) if (file := folder / "pyproject.toml").is_file()), None)
    given = {name: value for name, value in options.items() if value is not None}
    settings = Settings(root=file.parent if file else start, **(_read(file) if file else {}) | given)
    if settings.update_baseline and not settings.baseline:
        return replace(settings, baseline=settings.root / DEFAULT_BASELINE)
    return settings


def _read(file: Path) -> dict[str, Any]:
    try:
        tools = tomllib.loads(file.read_text("utf-8-sig")).get("tool", {})
    except (OSError, ValueError) as error:
        raise LeakhuntError(f"Cannot read {file}: {error}.", "It must be TOML, in UTF-8.") from error
    table = tools.get("leakhunt", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise LeakhuntError(f"tool.leakhunt in {file} is not a table.", "Start it with the line [tool.leakhunt].")
    parsers = {each.name.replace("_", "-"): each.metadata["parse"] for each in fields(Settings) if each.metadata}
    values = {}
    for key, written in table.items():
        try:
            _require_known(key, parsers)
            value = parsers[key](written)
        except ValueError as error:
            raise LeakhuntError(f"Bad setting {key!r} in [tool.leakhunt] of {file}.", str(error)) from error
        values[key.replace("-", "_")] = file.parent / value if isinstance(value, Path) else value
    return values
