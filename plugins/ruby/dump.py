"""Parses the lines of JSON that Ruby's ObjectSpace.dump_all writes. The values of strings go no further than here."""

import json
import math
import re
from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from leakhunt.heap.dump import dumped_process
from leakhunt.heap.snapshot import Process

# A first line that Ruby does not write, but which a program can add; see docs/ruby.md.
HEADER = "PROCESS"
FIRST_LINE = re.compile(rb'\s*\{"type":\s*"(ROOT|PROCESS)"')
LONGEST_HEADER = 4096
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


def recognises(head: bytes) -> bool:
    return bool(FIRST_LINE.match(head))


def read_process(path: Path) -> Process:
    """Without a header, all that is known is when the file was written."""
    with path.open("rb") as file:
        line = file.readline(LONGEST_HEADER)
    if not (first := FIRST_LINE.match(line)) or first[1].decode() != HEADER:
        return dumped_process("Ruby", path.name, path.stat().st_mtime)
    try:
        header = json.loads(line)
        if not math.isfinite(time := float(header["time"])):
            raise ValueError(time)
        return dumped_process(f"Ruby {header['version']}", path.name, time, int(header["pid"]))
    except _MALFORMED:
        raise ValueError(f"its {HEADER} line lacks a pid, a time or a version") from None


class Records:
    """What a dump says, in columns with a row for each object."""

    def __init__(self, path: Path) -> None:
        self.roots: dict[str, list[int]] = {}
        self.address, self.klass, self.references = array("Q"), array("Q"), array("Q")
        self.memsize, self.slack, self.slot_size = array("Q"), array("Q"), array("Q")
        self.reference_count, self.structure = array("I"), array("I")
        self.structures: dict[str, int] = {}  # such as "STRING" or "IMEMO iseq", numbered as they turn up
        self.free_address, self.free_slot_size = array("Q"), array("Q")  # only with `full: true`
        self.module_names: dict[int, str] = {}  # of classes too
        self.superclass: dict[int, int] = {}
        with path.open(errors="replace", encoding="utf-8", newline="\n") as file:
            self._parse(file)
        if not self.address:
            raise ValueError("it has no objects")

    def _parse(self, lines: Iterable[str]) -> None:
        decode = json.JSONDecoder(strict=False).decode
        for number, line in enumerate(lines, 1):
            try:
                if not line.isspace():
                    self._add(decode(line))
            except _MALFORMED:
                # The error itself may quote the line, and with it a secret.
                raise ValueError(f"line {number:,} is damaged or cut short") from None

    def _add(self, record: dict[str, Any]) -> None:
        kind = record["type"]
        references = [int(each, 16) for each in record.get("references", ())]
        if kind == "ROOT":
            self.roots.setdefault(str(record["root"]), []).extend(array("Q", references))
        elif kind == "NONE":
            self.free_address.append(int(record["address"], 16))
            self.free_slot_size.append(record.get("slot_size", 0))
        elif kind not in (HEADER, "SHAPE"):
            self._add_object(record, kind, references)

    def _add_object(self, record: dict[str, Any], kind: str, references: list[int]) -> None:
        address = int(record["address"], 16)
        self.address.append(address)
        self.memsize.append(record.get("memsize", 0))
        self.slack.append(max(record.get("capacity", 0) - record.get("bytesize", 0), 0))
        self.slot_size.append(record.get("slot_size", 0))
        # The interpreter's own objects keep other things where a class would be.
        self.klass.append(0 if kind == "IMEMO" else int(record.get("class", "0"), 16))
        self.references.extend(references)
        self.reference_count.append(len(references))
        structure = f"{kind} {record.get('imemo_type') or record.get('struct') or ''}".rstrip()
        self.structure.append(self.structures.setdefault(structure, len(self.structures)))
        if kind in ("CLASS", "MODULE") and record.get("name"):
            self.module_names[address] = str(record["name"])
        elif kind in ("CLASS", "ICLASS") and "superclass" in record:
            self.superclass[address] = int(record["superclass"], 16)

    def class_name(self, klass: int) -> str | None:
        """A singleton or an anonymous class goes by its nearest ancestor that has a name."""
        for _ in range(len(self.superclass)):
            if klass not in self.superclass:
                break
            klass = self.superclass[klass]
        return self.module_names.get(klass)
