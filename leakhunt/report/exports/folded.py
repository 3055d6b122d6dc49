"""Folded stacks, as flamegraph.pl and speedscope read them: a line for each shape, with its hops and its bytes."""

from pathlib import Path

import numpy as np

from leakhunt.explain.tree import branches
from leakhunt.files import replacing
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.snapshot import ROOT
from leakhunt.report.names import printable


def write(heap: Heap, path: Path) -> None:
    sizes = heap.shapes.table["bytes"].tolist()
    stacks = {ROOT: ""}
    with replacing(path) as file:
        for branch in branches(heap, np.arange(ROOT + 1, len(sizes))):
            # The format has no way to escape its separator.
            stack = stacks[branch.parent] + printable(branch.title).replace(";", r"\x3b")
            stacks[branch.shape] = f"{stack};"
            if sizes[branch.shape]:
                file.write(f"{stack} {sizes[branch.shape]}\n".encode())
