"""Gives findings their blamed lines. It takes both the target's files and its code, which no earlier layer has."""

from dataclasses import replace

from leakhunt.capture.linux.sources import read_source
from leakhunt.diagnose.blame.loaded_code import LoadedCode
from leakhunt.diagnose.blame.quoting import quote
from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.verdict import Diagnosis


def with_quoted_lines(diagnosis: Diagnosis) -> Diagnosis:
    return replace(diagnosis, findings=[_with_quoted_line(diagnosis, finding) for finding in diagnosis.findings])


def _with_quoted_line(diagnosis: Diagnosis, finding: Finding) -> Finding:
    heap = next(history.heap for history in diagnosis.histories if history.pid == finding.pid)
    if finding.source and (text := read_source(heap.snapshot.process, finding.source.filename)):
        return replace(finding, source_text=quote(LoadedCode(heap), finding.source, text))
    return finding
