"""Rewrite the C headers that hold what Python and C must agree on: generate_headers.py

Python is the one source. A new column, enum member or struct field needs only this to be run, and leakhunt to be
installed again. A new enum, struct or lone constant also needs a line in `headers`.
"""

import ctypes
import re
from enum import IntEnum, IntFlag
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from leakhunt.capture import recipes
from leakhunt.capture.arch import aarch64, x86_64
from leakhunt.capture.recorders import collector_trace
from leakhunt.capture.walker import protocol
from leakhunt.heap import labels, roots, snapshot
from leakhunt.heap.graph import cuts, kernels, paths, shapes, tiers
from leakhunt.model.collector import free_lists, replay
from leakhunt.model.pymalloc import trace

PACKAGE = Path(__file__).resolve().parent.parent / "leakhunt"
PREAMBLE = """\
/* Written by tools/generate_headers.py. To change it, edit the Python that each part names, and run that. */
#pragma once
#include <stdbool.h>
#include <stdint.h>"""


def headers() -> dict[Path, str]:
    parts = {
        "capture/arch/x86_64_constants.h": [constants(x86_64, "PAGE_SIZE ADDRESS_BITS END_OF_MEMORY")],
        "capture/arch/aarch64_constants.h": [constants(aarch64, "ADDRESS_BITS")],
        "capture/walker/runtime/protocol.h": [
            enum(protocol.Descriptor, "descriptor"),
            enum(protocol.Action, "action", "ACTION_"),
            enum(protocol.Role, "role", "ROLE_"),
            enum(protocol.Outcome, "outcome", "OUTCOME_"),
            enum(protocol.Question, "question", "QUESTION_"),
            enum(cuts.How, "cut_how", "CUT_"),
            enum(recipes.Form, "form", "FORM_"),
            enum(labels.Kind, "edge_kind", "EDGE_"),
            enum(labels.Flag, "edge_flags"),
            enum(snapshot.Place, "place", "PLACE_"),
            enum(snapshot.Use, "use", "USE_"),
            constants(snapshot, "NO_TEXT IMMORTAL FINALIZED OF_GC_TYPE"),
            constants(protocol, "SPANS_AHEAD CHUNK_LIMIT KEEP_ALIVE CUTS_MADE IS_ARENA IS_SIZE CUT_TAG_BITS"),
            constants(protocol, "ORDERS SPANS_PER_ORDER WORKER_LIMIT"),
            names(roots, "NAME_"),
            *structs(protocol),
            columns(),
        ],
        "capture/recorders/protocol.h": [
            enum(trace.Operation, "operation", "OPERATION_"),
            *structs(trace),
            constants(replay, "BIRTH FREE PROBE COLLECT FREEZE"),
            constants(free_lists, "NO_FREE_LIST LONGEST_TUPLE LISTS DICTS METHODS"),
            constants(collector_trace, "MAY_COLLECT UNTRACKED GARBAGE DESCRIBED"),
            *structs(collector_trace),
        ],
        "heap/graph/c/protocol.h": [
            enum(snapshot.Place, "place", "PLACE_"),
            enum(tiers.Tier, "tier", "TIER_"),
            constants(snapshot, "ROOT"),
            constants(paths, "NO_EDGE UNOWNED GARBAGE"),
            constants(shapes, "SAME_SHAPE NAMED"),
            *structs(kernels),
        ],
    }
    return {PACKAGE / path: "\n\n".join([PREAMBLE, *texts]) + "\n" for path, texts in parts.items()}


def enum(members: type[IntEnum] | type[IntFlag], name: str, prefix: str = "") -> str:
    lines = [f"    {prefix}{key} = {member.value}," for key, member in members.__members__.items()]
    return _part(f"{members.__module__}.{members.__name__}", [f"enum {name} {{", *lines, "};"])


def constants(module: ModuleType, chosen: str) -> str:
    return _part(module.__name__, [f"#define {name} ({getattr(module, name)})" for name in chosen.split()])


def names(module: ModuleType, prefix: str) -> str:
    """All the constants of a module that has only strings."""
    lines = [f'#define {prefix}{name} "{text}"' for name, text in vars(module).items() if name.isupper()]
    return _part(module.__name__, lines)


def structs(module: ModuleType) -> list[str]:
    """All that the module declares. In C, ChunkHeader is `struct chunk_header`."""
    return [_struct(each) for each in ctypes.Structure.__subclasses__() if each.__module__ == module.__name__]


def columns() -> str:
    """The number of each column, and the type of its rows, which PUT holds its arguments to."""
    numbers, rows = [], []
    for key, dtype in protocol.SENT.items():
        name = f"COLUMN_{key.upper()}"
        item, width = (dtype[0], len(dtype.names)) if dtype.names else (dtype, 1)
        numbers.append(f"    {name},")
        rows.append(f"typedef {item.name}_t {name}_ROW[{width}];")
    return _part(f"{protocol.__name__}.SENT", ["enum column {", *numbers, "    COLUMN_COUNT", "};", *rows])


def _struct(record: Any) -> str:
    lines = [f"    {_declaration(kind, name)};" for name, kind in record._fields_]
    return _part(f"{record.__module__}.{record.__name__}", [f"{_c_type(record)} {{", *lines, "};"])


def _declaration(kind: Any, name: str) -> str:
    if issubclass(kind, ctypes.Array):
        return _declaration(kind._type_, f"{name}[{kind._length_}]")
    if issubclass(kind, ctypes._Pointer):
        return f"const {_c_type(kind._type_)} *{name}"
    return f"{_c_type(kind)} {name}"


def _c_type(kind: Any) -> str:
    if issubclass(kind, ctypes.Structure):
        return "struct " + "_".join(re.findall("[A-Z][a-z]*", kind.__name__)).lower()
    return {ctypes.c_char: "char", ctypes.c_bool: "bool"}.get(kind) or f"{np.dtype(kind).name}_t"


def _part(source: str, lines: list[str]) -> str:
    return "\n".join([f"/* {source} */", *lines])


if __name__ == "__main__":
    for path, text in headers().items():
        path.write_text(text)
