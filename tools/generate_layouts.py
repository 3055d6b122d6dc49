"""Rewrite leakhunt/capture/cpython/layouts.json from real interpreters: generate_layouts.py PYTHON...

Give it every patch release that can be had, in both builds. Each is stored as what it changes from the one before.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

TOOLS = Path(__file__).resolve().parent
CAPTURE = TOOLS.parent / "leakhunt" / "capture"


def probe(python: str) -> tuple[tuple[int, int, int], dict[str, int]]:
    """Whether an interpreter is free-threaded, its minor and patch version, and its layout."""
    first, *probed = subprocess.check_output([python, "-I", TOOLS / "layout_probe.py"], text=True).splitlines()
    minor, patch, headers = first.split(maxsplit=2)
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch) / "probe"
        includes = [f"-I{folder}" for folder in (headers, f"{headers}/internal", CAPTURE / "walker" / "runtime")]
        subprocess.run(["cc", "-w", *includes, TOOLS / "layout_probe.c", "-o", program], check=True)
        compiled = subprocess.check_output([program], text=True).splitlines()
    layout = {name: int(value) for name, value in map(str.split, compiled + probed)}
    return (layout["is_free_threaded"], int(minor), int(patch)), layout


def main() -> None:
    lines = []
    previous: dict[str, int] = {}
    for (is_free_threaded, minor, patch), layout in sorted(dict(map(probe, sys.argv[1:])).items()):
        changes = {name: value for name, value in layout.items() if previous.get(name) != value}
        lines.append(f'"3.{minor}.{patch}{"t" * is_free_threaded}": {json.dumps(changes)}')
        previous = layout
    (CAPTURE / "cpython" / "layouts.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    sys.exit(__doc__) if len(sys.argv) < 2 else main()
