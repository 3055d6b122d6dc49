"""The line that a finding blames, and its measured stacks. The gate uses it, so importing it must load no numpy."""

from collections.abc import Iterator
from typing import Any

from leakhunt import units
from leakhunt.diagnose.finding import Finding, Stack
from leakhunt.heap.stacks import Act, Frame

INFERRED = "   (inferred)"
# For each act: its label, and what one hit is.
WORDS = {
    Act.ADDED: ("grows at", "addition"),
    Act.REPLACED: ("grows at", "replacement"),
    Act.COUNTED: ("count from", "object"),
    Act.MADE: ("made at", "allocation"),
}
STACKS_SHOWN = 3


def line_details(finding: Finding, label: str) -> Iterator[tuple[str, str]]:
    """Labels and their texts. `label` is for a line that was inferred."""
    is_measured = finding.source_basis == "measured"
    if finding.source and not is_measured:
        yield label, _quoting(str(finding.source), finding.source_text) + INFERRED
    acts_shown = set()
    for number, stack in enumerate(finding.stacks[:STACKS_SHOWN]):
        place = _quoting(str(stack.source or "C code"), finding.source_text if stack.source == finding.source else None)
        yield "also at" if stack.act in acts_shown else WORDS[stack.act][0], f"{place}   (measured, {_share(stack)})"
        if stack.act not in acts_shown:
            yield from (("", f"-> {text}") for text in _inside(stack, None if number else finding.library_text))
        acts_shown.add(stack.act)
    if finding.packages:
        yield "involves", ", ".join(map(str, finding.packages))


def _inside(stack: Stack, innermost_text: str | None) -> Iterator[str]:
    innermost = next((frame for frame in stack.frames if frame.line), None)
    for frame in stack.inside:
        is_innermost = innermost is not None and frame[1:] == innermost[1:]
        if not (is_innermost and stack.source == innermost[:2]):  # type: ignore[index]
            yield _quoting(_place(frame), innermost_text) if is_innermost and innermost_text else _spelled(frame)


def _share(stack: Stack) -> str:
    return f"{stack.share:.0%} of {units.counted(stack.out_of, WORDS[stack.act][1])}"


def _quoting(place: str, text: str | None) -> str:
    return f"{place}   {text}" if text else place


def _place(frame: Frame) -> str:
    return frame.filename if frame.is_native else f"{frame.filename}:{frame.line}"


def _spelled(frame: Frame) -> str:
    return _quoting(_place(frame), frame.function and f"in {frame.function}")


def whole_stacks(finding: Finding) -> list[tuple[str, list[str]]]:
    """For the page: each stack's heading, and its frames with the innermost last, as in a traceback."""
    return [
        (f"{WORDS[stack.act][0]} {stack.source or 'C code'}: {_share(stack)}", list(map(_spelled, stack.frames[::-1])))
        for stack in finding.stacks
    ]


def stacks_document(finding: Finding) -> dict[str, Any]:
    stacks = [
        {
            "act": stack.act.name.lower(),
            "share": round(stack.share, 3),
            "hits": stack.out_of,
            "source": str(stack.source) if stack.source else None,
            "frames": [{"file": each.filename, "line": each.line, "function": each.function} for each in stack.frames],
        }
        for stack in finding.stacks
    ]
    return {
        "source_basis": finding.source_basis if finding.source else None,
        "stack": stacks[0]["frames"] if stacks else [],
        "stacks": stacks,
        "packages": [package._asdict() for package in finding.packages],
    }
