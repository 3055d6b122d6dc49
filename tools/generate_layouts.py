"""Rewrite a processor's table in leakhunt/capture/cpython from real interpreters: generate_layouts.py MACHINE PYTHON...

Give it every patch release that can be had, in both builds. Each is stored as what it changes from the one before.

For another processor than this machine's, it needs Debian's cross-compiler and qemu-user. An interpreter may then be
built for either. CPython's headers are the same on both, and the C library's, which are not, come with the compiler.
"""

import json
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

TOOLS = Path(__file__).resolve().parent
CAPTURE = TOOLS.parent / "leakhunt" / "capture"


def elf_machine(program: str | Path) -> bytes:
    with open(program, "rb") as file:
        return file.read(20)[18:]


def output_of(machine: str, program: str | Path, *arguments: str | Path) -> list[str]:
    is_foreign = elf_machine(program) != elf_machine(sys.executable)
    emulator = [f"qemu-{machine}", "-L", f"/usr/{machine}-linux-gnu"] if is_foreign else []
    return subprocess.check_output([*emulator, program, *arguments], text=True).splitlines()


def probe(machine: str, python: str) -> tuple[tuple[int, int, int], dict[str, int]]:
    """Whether an interpreter is free-threaded, its minor and patch version, and its layout."""
    first, *probed = output_of(machine, python, "-I", TOOLS / "layout_probe.py")
    minor, patch, headers = first.split(maxsplit=2)
    compiler = "cc" if machine == platform.machine() else f"{machine}-linux-gnu-gcc"
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch) / "probe"
        includes = [f"-I{folder}" for folder in (headers, f"{headers}/internal", CAPTURE / "walker" / "runtime")]
        subprocess.run([compiler, "-w", *includes, TOOLS / "layout_probe.c", "-o", program], check=True)
        compiled = output_of(machine, program)
    layout = {name: int(value) for name, value in map(str.split, compiled + probed)}
    return (layout["is_free_threaded"], int(minor), int(patch)), layout


def main(machine: str, *pythons: str) -> None:
    lines = []
    previous: dict[str, int] = {}
    for (is_free_threaded, minor, patch), layout in sorted(dict(probe(machine, each) for each in pythons).items()):
        changes = {name: value for name, value in layout.items() if previous.get(name) != value}
        lines.append(f'"3.{minor}.{patch}{"t" * is_free_threaded}": {json.dumps(changes)}')
        previous = layout
    (CAPTURE / "cpython" / f"layouts_{machine}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    sys.exit(__doc__) if len(sys.argv) < 3 else main(*sys.argv[1:])
