"""Referrer graphs, as the real Graphviz draws them."""

import os
import sys
from xml.etree import ElementTree

import pytest
from harness import TARGETS, Target, leakhunt
from other_tools import SVG, drawn, program


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "holders.leakhunt"
    target = Target([sys.executable, TARGETS / "holders.py"])
    try:
        leakhunt("snapshot", target.pid, "-o", path)
    finally:
        target.stop()
    return path


@pytest.fixture
def draw(snapshot, tmp_path):
    program("dot")

    def draw(what, source=snapshot):
        leakhunt("why", source, what, "--graph", tmp_path / "graph.svg")
        return drawn(tmp_path / "graph.svg", "node"), drawn(tmp_path / "graph.svg", "edge")

    return draw


def test_a_million_objects_are_one_node(draw, start, tmp_path):
    target = start(sys.executable, TARGETS / "holders.py", 1_000_000)
    nodes, edges = draw("Order", target.pid)
    assert [node[0] for node in nodes] == ["__main__", "__main__.Shop", "list", "__main__.Order"]
    assert nodes[-1][1] == f"1,000,000 objects, {sys.getsizeof(bytes(100)) + 48}.0 MB"
    assert edges == [[".shop"], [".orders"], ["[*]", "cut here"]]
    thick = ElementTree.parse(tmp_path / "graph.svg").findall(f".//{SVG}path[@stroke-width='3']")
    assert len(thick) == 1


def test_a_chain_is_a_node_that_holds_itself(draw):
    nodes, edges = draw("Link")
    assert [node[-1].split(",")[0] for node in nodes] == ["1 object", "1 object", "499 objects"]
    assert edges == [[".head"], [".previous", "cut here"], [".previous"]]


def test_a_second_holder_is_shown(draw):
    nodes, _ = draw("Shared")
    assert ["also in", "__main__.by_name[*]"] in nodes


def test_a_long_path_loses_its_middle(draw):
    nodes, edges = draw("Deep")
    assert len(nodes) == 8
    assert ["14 more hops, then", ".inside"] in edges


def test_a_dead_cycle_is_cut_where_it_closes(draw):
    nodes, edges = draw("Dead")
    assert nodes[0][:2] == ["<garbage>", "__main__.Dead"]
    assert [".itself", "cut here"] in edges


@pytest.mark.parametrize("what", ["Lost", "dict", "str", "type", "cell", "module"])
def test_any_type_gives_a_graph_small_enough_to_read(draw, what):
    nodes, _ = draw(what)
    assert 0 < len(nodes) < 60


def test_no_object_gives_a_graph_that_says_so(draw, tmp_path):
    assert draw("Extinct") == ([], [])
    assert "No such object is alive." in (tmp_path / "graph.svg").read_text()


@pytest.mark.parametrize(("name", "magic"), [("graph.PNG", b"\x89PNG"), ("graph.pdf", b"%PDF")])
def test_the_name_chooses_the_format(snapshot, tmp_path, name, magic):
    program("dot")
    leakhunt("why", snapshot, "Order", "--graph", tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(magic)
    assert (tmp_path / name).stat().st_mode & 0o777 == 0o600


def test_without_dot_it_says_how_to_install_it_and_still_writes_the_source(snapshot, tmp_path):
    bare = os.environ | {"PATH": str(tmp_path)}
    refused = leakhunt("why", snapshot, "Order", "--graph", tmp_path / "graph.svg", status=3, env=bare)
    assert "apt install graphviz" in refused.stderr
    leakhunt("why", snapshot, "Order", "--graph", tmp_path / "graph.dot", env=bare)
    assert [path.name for path in tmp_path.iterdir()] == ["graph.dot"]
    assert "cut here" in (tmp_path / "graph.dot").read_text()


def test_an_unknown_format_is_wrong_usage(snapshot, tmp_path):
    assert ".svg" in leakhunt("why", snapshot, "Order", "--graph", tmp_path / "graph.txt", status=2).stderr
