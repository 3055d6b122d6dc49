"""Snapshots and a clone's stream may come from an attacker. Whatever they hold, the answer is a result or a refusal."""

import io
import json
import sys
import zipfile
from contextlib import redirect_stdout, suppress
from dataclasses import replace

import numpy as np
import pytest
from harness import TARGETS
from hypothesis import example, given, settings
from hypothesis import strategies as st

from leakhunt.capture.walker import stream
from leakhunt.diagnose.verdict import Investigation
from leakhunt.errors import LeakhuntError
from leakhunt.explain.collector import describe_collector
from leakhunt.explain.memory import describe_memory
from leakhunt.explain.referrers import explain
from leakhunt.heap import file
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.holders import largest_holders
from leakhunt.heap.snapshot import COLUMNS
from leakhunt.heap.validate import validate
from leakhunt.report.findings import print_diagnosis


@pytest.fixture(scope="module")
def snapshots():
    """A real heap, the same in every run, and two earlier ones in which everything was smaller."""
    last = file.load(TARGETS.parent / "formats" / "snapshot-1")
    return [
        replace(last, size=last.size * part // 3, process=replace(last.process, uptime=float(part)))
        for part in (1, 2, 3)
    ]


def use_in_every_way(snapshots):
    investigation, heap = Investigation(), Heap(snapshots[-1])
    for snapshot in snapshots:
        investigation.add(snapshot)
    with redirect_stdout(io.StringIO()):
        print_diagnosis(investigation.conclude(), as_json=False)
    largest_holders(heap, 5), describe_collector(heap), describe_memory(heap), explain(heap, "function", 3)


@settings(max_examples=60)
@given(
    name=st.sampled_from(list(COLUMNS)),
    seed=st.integers(0, 2**32),
    how=st.sampled_from(["shuffle", "shuffle some", "bytes", "cut", "small"]),
)
@example(name="edge_label", seed=3419762, how="shuffle")  # gives an object with no owner an edge of a root's
def test_a_snapshot_that_passes_validation_is_safe_to_analyse(snapshots, name, seed, how):
    generator, column = np.random.default_rng(seed), getattr(snapshots[-1], name).copy()
    some = generator.integers(0, len(column), len(column) // 20 + 1) if len(column) else []
    if how == "shuffle":
        generator.shuffle(column)
    elif how == "shuffle some":
        column[some] = generator.permutation(column[some])
    elif how == "cut":
        column = column[: len(column) // 2]
    elif len(column):
        raw = column.view(np.uint8).reshape(len(column), -1)
        raw[
            some[:3], generator.integers(0, raw.shape[1]) // (8 if how == "small" else 1) * (8 if how == "small" else 1)
        ] = generator.integers(0, 256)
    changed = replace(snapshots[-1], **{name: column})
    try:
        validate(changed)
    except ValueError:
        return
    with suppress(LeakhuntError):
        use_in_every_way([*snapshots[:-1], changed])


@settings(max_examples=300)
@given(
    changes=st.lists(
        st.tuples(st.integers(-1500, 1500) | st.integers(0, 10**5), st.integers(0, 255)), min_size=1, max_size=4
    )
)
def test_a_damaged_file_is_refused_or_read_as_it_was(snapshots, saved, changes):
    data = bytearray(saved.read_bytes())
    for position, byte in changes:
        data[position] = byte
    damaged = saved.with_name("damaged")
    damaged.write_bytes(data)
    with suppress(LeakhuntError):
        loaded = file.load(damaged)
        assert all(np.array_equal(getattr(loaded, name), getattr(snapshots[-1], name)) for name in COLUMNS)


@pytest.fixture(scope="module")
def saved(snapshots, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "snapshot"
    file.save(snapshots[-1], path)
    return path


@pytest.mark.parametrize("column", [name for name in stream.SENT if name != "answer"])
def test_a_clone_that_lies_is_refused_or_safe_to_analyse(start, monkeypatch, column):
    target = start(sys.executable, "-S", TARGETS / "scenarios/leaking_calls.py", "closure")
    generator = np.random.default_rng(1)
    read_until = stream.Stream.read_until

    def tampered(self, name, on_chunk):
        found = read_until(self, name, on_chunk)
        if name == "outcome" and len(raw := self.array(column).view(np.uint8)):
            raw[generator.integers(0, len(raw), 3)] = generator.integers(0, 256, 3)
        return found

    monkeypatch.setattr(stream.Stream, "read_until", tampered)
    for _ in range(3):
        with suppress(LeakhuntError):
            largest_holders(target.heap(), 5)
    assert target.ask("work") is None


@pytest.mark.parametrize(("rows", "planes"), [(None, 0), (None, 3), (2**37, 0)])
def test_a_section_that_is_shorter_than_the_archive_says_is_refused(snapshots, tmp_path, rows, planes):
    file.save(snapshots[0], tmp_path / "whole")
    with zipfile.ZipFile(tmp_path / "whole") as whole, zipfile.ZipFile(tmp_path / "short", "w") as short:
        members, manifest = {name: whole.read(name) for name in COLUMNS}, json.loads(whole.read(file.MANIFEST))
        manifest["sections"]["size"] = rows = rows or len(snapshots[0])
        members |= {file.MANIFEST: json.dumps(manifest), "size": members["size"][: planes * rows]}
        for name, member in members.items():
            short.writestr(name, member, zipfile.ZIP_DEFLATED)
        short.getinfo("size").file_size = 8 * rows
    with pytest.raises(LeakhuntError, match="is damaged"):
        file.load(tmp_path / "short")
