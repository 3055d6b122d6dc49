"""The line that a finding blames, and its measured stacks. The gate uses it, so importing it must load no numpy."""

from collections.abc import Iterator
from itertools import groupby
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
OTHERS_SHOWN = 2


def line_details(finding: Finding, label: str) -> Iterator[tuple[str, str]]:
    """Labels and their texts. `label` is for a line that was inferred."""
    is_measured = finding.source_basis == "measured"
    if finding.source and not is_measured:
        # Beside the line that makes a cycle's objects, this is the one that closes the cycle.
        label = "linked at" if finding.stacks and label == WORDS[Act.MADE][0] else label
        yield label, _quoting(str(finding.source), finding.source_text) + INFERRED
    for number, (act, of_act) in enumerate(groupby(finding.stacks, lambda stack: stack.act)):
        first, *others = of_act
        # Where objects are made says nothing new if the same line keeps them.
        if not number or first.source != finding.stacks[0].source:
            yield WORDS[act][0], _measured(first)
            yield from (("", text) for text in _inside(first))
        yield from (("also at", _measured(stack)) for stack in others[: 0 if number else OTHERS_SHOWN])
    if finding.packages:
        yield "involves", ", ".join(map(str, finding.packages))


def _measured(stack: Stack) -> str:
    return f"{_quoting(str(stack.source or 'C code'), stack.source_text)}   (measured, {_share(stack)})"


def _inside(stack: Stack) -> Iterator[str]:
    """The innermost line is quoted. Where that is the source itself, the other Python frames are its callers."""
    innermost = next((frame for frame in stack.frames if frame.line), None)
    python = [frame for frame in stack.inside if frame.line]
    if innermost and stack.source == (innermost.filename, innermost.line):
        yield from (f"<- {_spelled(frame)}" for frame in python[-2::-1])
    else:
        for frame in python:
            is_quoted = stack.innermost_text and innermost and frame[1:] == innermost[1:]
            yield f"-> {_quoting(_place(frame), stack.innermost_text) if is_quoted else _spelled(frame)}"
    yield from (f"-> {_spelled(frame)}" for frame in stack.inside if frame.is_native)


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
            "frames": list(map(frame_document, stack.frames)),
        }
        for stack in finding.stacks
    ]
    return {
        "source_basis": finding.source_basis if finding.source else None,
        "stack": stacks[0]["frames"] if stacks else [],
        "stacks": stacks,
        "packages": [package._asdict() for package in finding.packages],
    }


def frame_document(frame: Frame) -> dict[str, object]:
    return {"file": frame.filename, "line": frame.line, "function": frame.function}
