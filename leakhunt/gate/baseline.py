"""The leaks that a project knows of and lives with. docs/ci.md has the file's format."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from leakhunt import units
from leakhunt.errors import LeakhuntError
from leakhunt.gate import files
from leakhunt.gate.sizes import Tolerance, parse_size
from leakhunt.report.ci import Leak, Result

FORMAT = "leakhunt baseline"
VERSION = 1


@dataclass
class KnownLeak:
    kind: str
    holder: str
    bytes_per_run: dict[str, int]  # for each test or function that has it
    note: str = ""  # the project's own


@dataclass
class Baseline:
    leaks: dict[str, KnownLeak] = field(default_factory=dict)  # by fingerprint

    def compare(self, subject: str, leak: Leak, tolerance: Tolerance) -> None:
        """A new test of code that is known to leak is no new leak, so it is held to the largest known size."""
        entry = self.leaks.get(self._key(subject, leak))
        sizes = entry.bytes_per_run if entry else {}
        if not sizes:
            leak.status, leak.remark = "new", "It is not in the baseline."
            return
        known = sizes.get(subject, max(sizes.values()))
        leak.status = "grown" if leak.bytes_per_run > known + tolerance.margin(known) else "known"
        leak.remark = f"It has {units.size(known)} per run, and the tolerance is {tolerance}."

    def _key(self, subject: str, leak: Leak) -> str:
        """The way to a holder can depend on which modules are loaded, as when only some tests are run."""
        renamed = (
            fingerprint
            for fingerprint, known in self.leaks.items()
            if subject in known.bytes_per_run and _ending(known.kind, known.holder) == _ending(leak.kind, leak.holder)
        )
        return leak.fingerprint if leak.fingerprint in self.leaks else next(renamed, leak.fingerprint)

    def fixed_in(self, result: Result) -> list[str]:
        found = {self._key(result.subject, leak) for leak in result.leaks}
        return [
            known.holder
            for fingerprint, known in self.leaks.items()
            if result.is_checked and result.subject in known.bytes_per_run and fingerprint not in found
        ]

    def update(self, results: Iterable[Result], tolerance: Tolerance) -> None:
        """What was not checked this time stays as it is, and so does a size that has hardly moved."""
        for result in results:
            if not result.is_checked:
                continue
            before = {
                fingerprint: known.bytes_per_run.pop(result.subject, None) for fingerprint, known in self.leaks.items()
            }
            for leak in result.leaks:
                if leak.status in ("ignored", "within budget"):
                    continue
                old = before.get(leak.fingerprint)
                has_moved = old is None or abs(leak.bytes_per_run - old) > tolerance.margin(old)
                known = self.leaks.setdefault(leak.fingerprint, KnownLeak(leak.kind, leak.holder, {}))
                known.bytes_per_run[result.subject] = leak.bytes_per_run if has_moved else old or 0
        self.leaks = {fingerprint: known for fingerprint, known in self.leaks.items() if known.bytes_per_run}

    def save(self, path: Path) -> None:
        leaks = {
            fingerprint: {key: value for key, value in asdict(known).items() if value}
            | {"bytes_per_run": dict(sorted(known.bytes_per_run.items()))}
            for fingerprint, known in sorted(self.leaks.items(), key=lambda pair: (pair[1].holder, pair[0]))
        }
        files.write(path, json.dumps({"format": FORMAT, "version": VERSION, "leaks": leaks}, indent=2) + "\n")


def _ending(kind: str, holder: str) -> tuple[str, str]:
    return kind, holder.rpartition(".")[2]


def load_baseline(path: Path) -> Baseline:
    try:
        document = json.loads(path.read_bytes())
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise LeakhuntError(f"{path} is not a leakhunt baseline.", "Name another file. This one is left as it is.")
        if int(document["version"]) > VERSION:
            raise LeakhuntError(f"{path} was written by a later leakhunt.", "Upgrade leakhunt.")
        return Baseline({fingerprint: _known_leak(entry) for fingerprint, entry in document["leaks"].items()})
    except OSError as error:
        remedy = "Write one with --update-baseline, or under pytest --leakhunt-update-baseline."
        raise LeakhuntError(f"Cannot read the baseline {path}: {error.strerror}.", remedy) from error
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        remedy = "Repair it (is there a merge conflict?), or delete it and write it again."
        raise LeakhuntError(f"The baseline {path} is damaged: {problem}.", remedy) from error


def _known_leak(entry: dict[str, Any]) -> KnownLeak:
    sizes = {subject: parse_size(size) for subject, size in entry["bytes_per_run"].items()}
    return KnownLeak(str(entry["kind"]), str(entry["holder"]), sizes, entry.get("note", ""))
