"""Gives findings their quoted lines and their packages. That takes the target's files, which no earlier layer joins."""

from dataclasses import replace
from functools import cache, partial

from leakhunt.capture.linux.sources import read_source
from leakhunt.diagnose.blame.loaded_code import LoadedCode
from leakhunt.diagnose.blame.packages import with_packages
from leakhunt.diagnose.blame.quoting import quote
from leakhunt.diagnose.finding import Finding, Source, Stack
from leakhunt.diagnose.verdict import Diagnosis
from leakhunt.heap.graph.analysis import Heap
from leakhunt.hunt.installed import record_packages


def with_origins(diagnosis: Diagnosis) -> Diagnosis:
    histories = {history.pid: history for history in diagnosis.histories}
    findings = [_with_origins(histories[each.pid].heap, each) for each in diagnosis.findings]
    return replace(diagnosis, findings=findings)


def _with_origins(heap: Heap, finding: Finding) -> Finding:
    record_packages(heap.snapshot)
    quoted = cache(partial(_quoted, heap))

    def with_texts(stack: Stack) -> Stack:
        innermost = next((Source(each.filename, each.line) for each in stack.frames if each.line), None)
        return stack._replace(source_text=quoted(stack.source), innermost_text=quoted(innermost))

    stacks = list(map(with_texts, finding.stacks))
    return replace(with_packages(heap, finding), source_text=quoted(finding.source), stacks=stacks)


def _quoted(heap: Heap, source: Source | None) -> str | None:
    if source and (text := read_source(heap.snapshot.process, source.filename)):
        return quote(LoadedCode(heap), source, text)
    return None
