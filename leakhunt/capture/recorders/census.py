"""Starts an interpreter on objects whose counts and sizes objgraph and pympler have taken."""

import importlib.util
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from leakhunt.errors import LeakhuntError

WORKLOAD = Path(__file__).with_name("census_workload.py")


class SecondOpinion(NamedTuple):
    pid: int
    counts: dict[str, int]
    sizes: dict[int, int]  # by address


@contextmanager
def counted_workload(python: str) -> Iterator[SecondOpinion]:
    with tempfile.TemporaryDirectory() as folder:
        # Both are pure Python, so the other interpreter can borrow them, and nothing else, from leakhunt's own.
        for name in ("objgraph", "pympler"):
            spec = importlib.util.find_spec(name)
            origin = Path(spec.origin if spec and spec.origin else name)
            source = origin.parent if origin.name == "__init__.py" else origin
            Path(folder, source.name).symlink_to(source)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")} | {
            "PYTHONPATH": folder
        }
        command = [python, "-B", "-c", WORKLOAD.read_text()]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder, env=environment
        ) as process:
            if not (line := process.stdout.readline() if process.stdout else b""):
                raise LeakhuntError(f"{python} could not run objgraph and pympler.", "Its own message is above.")
            counts, sizes = json.loads(line)
            yield SecondOpinion(process.pid, counts, dict(sizes))
