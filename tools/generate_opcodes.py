"""Updates leakhunt/diagnose/blame/bytecode/opcodes.json by asking real interpreters about their opcodes.

    python tools/generate_opcodes.py PYTHON...

With no argument it prints the table of the interpreter that runs it, so this file must run on 3.9.
"""

from __future__ import annotations

import dis
import json
import opcode
import subprocess
import sys
from pathlib import Path
from typing import Any

OUTPUT = Path(__file__).parent.parent / "leakhunt/diagnose/blame/bytecode/opcodes.json"

# These overwrite another instruction or never occur in code. Left out, they make their code object unreadable.
OPAQUE = {"CACHE", "ENTER_EXECUTOR", "RESERVED", "TRACE_RECORD"}

Table = dict[str, dict[str, Any]]


def numbers(name: str) -> list[int]:
    """The opcode's own number, and those of its specialised and instrumented forms."""
    known = getattr(dis, "_all_opmap", dis.opmap)
    forms = [name, f"INSTRUMENTED_{name}", *getattr(opcode, "_specializations", {}).get(name, ())]
    return sorted(known[form] for form in forms if form in known)


def cache_count(name: str) -> int:
    entries = getattr(opcode, "_inline_cache_entries", {})
    return int(entries[dis.opmap[name]] if isinstance(entries, list) else entries.get(name, 0))


def stack_effect(name: str, argument: int, jump: bool = False) -> int:
    number = dis.opmap[name]
    return dis.stack_effect(number, argument if number >= dis.HAVE_ARGUMENT else None, jump=jump)


def effect_fields(name: str) -> dict[str, Any]:
    """An effect is either linear in the argument or set by the flags in its low four bits."""
    samples = [stack_effect(name, argument) for argument in range(16)]
    slope = samples[1] - samples[0]
    if samples == [samples[0] + slope * argument for argument in range(16)]:
        return {"effects": samples[:1], "slope": slope}
    period = next(size for size in (2, 4, 8, 16) if samples == samples[:size] * (16 // size))
    return {"effects": samples[:period]}


def jump_fields(name: str) -> dict[str, Any]:
    number = dis.opmap[name]
    # From 3.14 END_ASYNC_FOR has a target for the sake of monitoring, but never goes there.
    if number not in [*dis.hasjabs, *dis.hasjrel] or name == "END_ASYNC_FOR":
        return {}
    kind = "absolute" if number in dis.hasjabs else "backward" if "BACKWARD" in name else "forward"
    return {"jump": kind, "jump_effect": stack_effect(name, 0, jump=True)}


def own_table() -> Table:
    table = {}
    for name, number in sorted(dis.opmap.items()):
        if number < 256 and name not in OPAQUE and not name.startswith("INSTRUMENTED_"):
            fields = {"numbers": numbers(name), "caches": cache_count(name), **effect_fields(name), **jump_fields(name)}
            table[name] = {field: value for field, value in fields.items() if value}
    return table


def ask(pythons: list[str]) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    for python in pythons:
        [(version, table)] = json.loads(subprocess.check_output([python, __file__])).items()
        if tables.setdefault(version, table) != table:
            sys.exit(f"{python} disagrees with another {version}: one table per minor version is no longer enough")
    return tables


def render(tables: dict[str, Table]) -> str:
    """One opcode per line, so that a change is readable in a diff."""
    sections = []
    for version in sorted(tables, key=lambda version: [int(part) for part in version.split(".")]):
        rows = [f'"{name}":{json.dumps(row, separators=(",", ":"))}' for name, row in tables[version].items()]
        sections.append(f'"{version}":{{\n' + ",\n".join(rows) + "\n}")
    return "{\n" + ",\n".join(sections) + "\n}\n"


def main(pythons: list[str]) -> None:
    if pythons:
        kept = json.loads(OUTPUT.read_text()) if OUTPUT.exists() else {}
        OUTPUT.write_text(render(kept | ask(pythons)))
    else:
        print(render({f"{sys.version_info.major}.{sys.version_info.minor}": own_table()}), end="")


if __name__ == "__main__":
    main(sys.argv[1:])
