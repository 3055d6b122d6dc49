"""The exports, as the tools that they are for read them."""

import os
import sys

import duckdb
import pytest
from harness import TARGETS, Target, leakhunt, leakhunt_json
from other_tools import read_with_memlab

from leakhunt.cli.export import FORMATS
from leakhunt.heap.readers import open_snapshot

ORDERS = 30_000  # enough for the writers to take several turns


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "holders.leakhunt"
    target = Target([sys.executable, TARGETS / "holders.py", ORDERS])
    try:
        leakhunt("snapshot", target.pid, "-o", path)
    finally:
        target.stop()
    return path


@pytest.fixture(scope="module")
def top(snapshot):
    return leakhunt_json("top", snapshot)


@pytest.fixture(scope="module")
def exports(snapshot):
    paths = {each: snapshot.with_suffix(f".{each}") for each in FORMATS}
    for each, path in paths.items():
        leakhunt("export", snapshot, "--format", each, "-o", path)
    return paths


def totals(top):
    return {each["name"]: (each["count"], each["bytes"]) for each in top["types"]}


def test_memlab_finds_the_same_objects_paths_and_retained_size(exports, top):
    found = read_with_memlab(exports["heapsnapshot"], "__main__.Order", "__main__.Dead", "__main__.Shop")
    assert found["__main__.Order"]["count"] == ORDERS
    assert {name: (each["count"], each["bytes"]) for name, each in found.items()} == totals(top)
    path = found["__main__.Order"]["path"]
    assert path[:3] == ["__main__", "__dict__", "shop"]
    assert path[-2] == "orders"
    assert found["__main__.Dead"]["path"] == ["(garbage)"]
    assert found["__main__.Shop"]["retained"] == pytest.approx(top["holders"][0]["bytes"], abs=1000)


@pytest.fixture
def query(exports):
    with duckdb.connect() as database:
        for name in ("objects", "edges"):
            database.read_parquet(str(exports["parquet"] / f"{name}.parquet")).create_view(name)
        yield lambda sql: database.sql(sql).fetchall()


def test_duckdb_gives_the_totals_of_top(query, top):
    rows = query("SELECT type, count(*), sum(size) FROM objects WHERE is_object GROUP BY type")
    assert {name: (count, size) for name, count, size in rows} == totals(top)
    holder = top["holders"][0]
    assert query(f"SELECT retained FROM objects WHERE address = {holder['address']}") == [(holder["bytes"],)]


def test_duckdb_follows_edges(query):
    assert query("""
        SELECT held.type, count(*) FROM edges
        JOIN objects holder ON holder.id = holder JOIN objects held ON held.id = target
        WHERE holder.type = '__main__.Order' AND kind = 'attribute' AND name = 'body' AND owns
          AND held.parent = holder.id AND held.dominator = holder.id
        GROUP BY held.type
    """) == [("bytes", ORDERS)]


def test_folded_stacks_count_every_byte_once(exports, snapshot):
    lines = [line.rpartition(" ") for line in exports["folded"].read_text().splitlines()]
    assert sum(int(size) for *_, size in lines) == open_snapshot(snapshot).size.sum()
    stack = "__main__: module;.shop: __main__.Shop;.orders: list;[*]: __main__.Order;.body: bytes"
    assert (stack, " ", str(ORDERS * sys.getsizeof(bytes(100)))) in lines


def test_exports_are_private_and_have_no_values(exports):
    for path in (exports["folded"], exports["heapsnapshot"], *exports["parquet"].iterdir()):
        assert path.stat().st_mode & 0o777 == 0o600
        assert b"hunter42" not in path.read_bytes()


def test_a_running_process_can_be_exported(start, tmp_path):
    target = start(sys.executable, TARGETS / "holders.py")
    leakhunt("export", target.pid, "--format", "folded", "-o", tmp_path / "live.folded")
    assert ".orders: list" in (tmp_path / "live.folded").read_text()


def test_the_snapshot_itself_is_not_overwritten(snapshot):
    before = snapshot.read_bytes()
    assert "snapshot itself" in leakhunt("export", snapshot, "--format", "folded", "-o", snapshot, status=3).stderr
    assert snapshot.read_bytes() == before


@pytest.mark.parametrize(
    ("format_", "output", "complaint"),
    [
        ("folded", "nowhere/out", "no folder"),
        ("folded", ".", "not a regular file"),
        ("parquet", "taken", "Cannot make"),
    ],
)
def test_a_bad_place_is_refused(snapshot, tmp_path, format_, output, complaint):
    (tmp_path / "taken").write_text("precious")
    assert complaint in leakhunt("export", snapshot, "--format", format_, "-o", tmp_path / output, status=3).stderr
    assert (tmp_path / "taken").read_text() == "precious"


def test_without_pyarrow_it_says_how_to_install_it(snapshot, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['pyarrow'] = None")
    without = os.environ | {"PYTHONPATH": str(tmp_path)}
    refused = leakhunt("export", snapshot, "--format", "parquet", "-o", tmp_path / "out", status=3, env=without)
    assert "pip install pyarrow" in refused.stderr
