"""The leaks that a project knows of and lives with. docs/ci.md has the file's format."""

import inspect
import json
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from leakhunt import units
from leakhunt.errors import LeakhuntError
from leakhunt.gate import destinations
from leakhunt.gate.policy.sizes import Tolerance, parse_size
from leakhunt.gate.results import Leak, Result

FORMAT = "leakhunt baseline"
VERSION = 1


@dataclass
class KnownLeak:
    kind: str
    holder: str
    bytes_per_run: dict[str, int]  # for each test or function that has it
    note: str = ""  # the project's own

    def may_be(self, leak: Leak) -> bool:
        """Whether the holder has the same last name, and the known path does not lead to another object."""
        module, *names = self.holder.split(".")
        if leak.culprit or (self.kind, self.holder.rpartition(".")[2]) != (leak.kind, leak.holder.rpartition(".")[2]):
            return False
        try:
            return id(reduce(inspect.getattr_static, names, sys.modules[module])) == leak.address
        except (KeyError, AttributeError):
            return True


@dataclass
class Baseline:
    leaks: dict[str, KnownLeak] = field(default_factory=dict)  # by fingerprint

    def compare(self, result: Result, leak: Leak, tolerance: Tolerance) -> None:
        """A new test of code that is known to leak is no new leak, so it is held to the largest known size."""
        entries = self._entries_for(result, leak)
        if not entries:
            leak.status, leak.remark = "new", "It is not in the baseline."
            return
        # One entry of release 0.1.0 may stand for several leaks, which must fit in its size together.
        others = [(each, self._entries_for(result, each)) for each in result.leaks if each is not leak]
        sharing = [(each, its) for each, its in others if each.status != "ignored" and its.keys() & entries.keys()]
        size = leak.bytes_per_run + sum(each.bytes_per_run for each, _ in sharing)
        for _, its in sharing:
            entries |= its
        known = sum(sizes.get(result.subject, max(sizes.values())) for sizes in entries.values())
        leak.status = "grown" if size > known + tolerance.margin(known) else "known"
        leak.remark = f"It has {units.size(known)} per run, and the tolerance is {tolerance}."
        if sharing:
            leak.remark += f" That is for {len(sharing) + 1} leaks, which come to {units.size(size)}."

    def _entries_for(self, result: Result, leak: Leak) -> dict[str, dict[str, int]]:
        """The sizes under the leak's key, and under the keys that it or its parts had in release 0.1.0.

        That release had one key for all lost blocks, so for a leak with no holder those count only where they list it.
        """
        own = self._keys(result)[leak.fingerprint]
        known = {
            key: self.leaks[key].bytes_per_run for key in (own, *leak.finding.former_fingerprints) if key in self.leaks
        }
        if listing := {key: sizes for key, sizes in known.items() if result.subject in sizes}:
            return listing
        if known.get(own) and own not in leak.finding.former_fingerprints:
            return {own: known[own]}
        return {} if leak.culprit else {key: sizes for key, sizes in known.items() if sizes}

    def _keys(self, result: Result) -> dict[str, str]:
        """Each leak's key here. The way to a holder can depend on what is loaded, as when only some tests are run."""
        keys = {leak.fingerprint: leak.fingerprint for leak in result.leaks}
        for leak in (leak for leak in result.leaks if leak.fingerprint not in self.leaks):
            renamed = (
                key
                for key, known in self.leaks.items()
                if result.subject in known.bytes_per_run and key not in keys.values() and known.may_be(leak)
            )
            keys[leak.fingerprint] = next(renamed, leak.fingerprint)
        return keys

    def fixed_in(self, result: Result) -> list[str]:
        found = {*self._keys(result).values()}.union(*(leak.finding.former_fingerprints for leak in result.leaks))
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
            keys = self._keys(result)
            before = {
                fingerprint: known.bytes_per_run.pop(result.subject, None) for fingerprint, known in self.leaks.items()
            }
            for leak in result.leaks:
                if leak.status in ("ignored", "within budget"):
                    continue
                size = before.get(leak.fingerprint)
                if size is None or abs(leak.bytes_per_run - size) > tolerance.margin(size):
                    size = leak.bytes_per_run
                earlier = filter(None, map(self.leaks.get, [keys[leak.fingerprint], *leak.finding.former_fingerprints]))
                note = next((each.note for each in earlier if each.note), "")
                known = self.leaks.setdefault(leak.fingerprint, KnownLeak(leak.kind, leak.holder, {}, note))
                known.bytes_per_run[result.subject] = size
        self.leaks = {fingerprint: known for fingerprint, known in self.leaks.items() if known.bytes_per_run}

    def save(self, path: Path) -> None:
        leaks = {
            fingerprint: {key: value for key, value in asdict(known).items() if value}
            | {"bytes_per_run": dict(sorted(known.bytes_per_run.items()))}
            for fingerprint, known in sorted(self.leaks.items(), key=lambda pair: (pair[1].holder, pair[0]))
        }
        destinations.write(path, json.dumps({"format": FORMAT, "version": VERSION, "leaks": leaks}, indent=2) + "\n")


def load_baseline(path: Path) -> Baseline:
    try:
        if not (content := path.read_bytes()).strip():
            raise LeakhuntError(f"The baseline {path} is empty.", "Restore it, or delete it and write it again.")
        document = json.loads(content, object_pairs_hook=_without_repeats)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise LeakhuntError(f"{path} is not a leakhunt baseline.", "Name another file. This one is left as it is.")
        if int(document["version"]) > VERSION:
            raise LeakhuntError(f"{path} was written by a later leakhunt.", "Upgrade leakhunt.")
        return Baseline(
            {fingerprint: _known_leak(fingerprint, entry) for fingerprint, entry in document["leaks"].items()}
        )
    except OSError as error:
        remedy = "Write one with --update-baseline, or under pytest --leakhunt-update-baseline."
        raise LeakhuntError(f"Cannot read the baseline {path}: {error.strerror}.", remedy) from error
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        remedy = "Repair it (is there a merge conflict?), or delete it and write it again."
        raise LeakhuntError(f"The baseline {path} is damaged: {problem}.", remedy) from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A merge that kept both sides has a key twice, and json would drop the first."""
    for key, count in Counter(key for key, _ in pairs).most_common(1):
        if count > 1:
            raise ValueError(f"it has {key!r} twice")
    return dict(pairs)


def _known_leak(fingerprint: str, entry: dict[str, Any]) -> KnownLeak:
    def size_for(subject: str) -> int:
        try:
            return parse_size(entry["bytes_per_run"][subject])
        except ValueError as error:
            raise ValueError(f"in the entry {fingerprint} ({entry['holder']}), for {subject}, {error}") from error

    sizes = {subject: size_for(subject) for subject, _ in entry["bytes_per_run"].items()}
    return KnownLeak(str(entry["kind"]), str(entry["holder"]), sizes, entry.get("note", ""))
