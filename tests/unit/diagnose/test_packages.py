"""Whose an object is, and which packages a leak involves."""

from collections import deque
from types import SimpleNamespace

import pytest
from heaps import Block, Program, blobs

from leakhunt.diagnose.blame.packages import with_packages
from leakhunt.heap.graph.packages import package_of

SOURCE = """
    class Pool:
        pass

    def connect():
        pass

    pool = Pool()
    exec("def generated(): pass")
"""


def owner(program, obj):
    program.main.kept = obj
    return package_of(program.heap().paths, program.row(obj))


@pytest.mark.parametrize("name", ["Pool", "pool", "connect"])
def test_a_class_an_instance_and_a_function_are_their_top_level_packages_whoever_holds_them(name):
    program = Program()
    assert owner(program, getattr(program.load("db.pools", SOURCE), name)) == "db"


@pytest.mark.parametrize("name", ["db", "db.pools"])
def test_a_module_is_its_top_level_packages(name):
    program = Program()
    assert owner(program, program.load(name)) == "db"


def test_what_the_script_defines_is_the_scripts():
    program = Program(SOURCE)
    assert owner(program, program.main.pool) == owner(program, program.main.connect) == "__main__"


def test_generated_code_is_nobodys():
    program = Program()
    assert owner(program, program.load("db", SOURCE).generated) is None


@pytest.mark.parametrize("container", [list, dict, deque, SimpleNamespace])
def test_a_plain_container_is_nobodys(container):
    assert owner(Program(), container()) is None


def involved(program):
    diagnosis = program.diagnose()
    (finding,) = diagnosis.findings
    return [each.name for each in with_packages(diagnosis.histories[0].heap, finding).packages]


@pytest.mark.parametrize(("is_behind_a_block", "packages"), [(False, ["db"]), (True, [])])
@pytest.mark.parametrize("made", ["Pool()", "lambda: None"])
def test_what_the_items_hold_is_involved_but_not_what_their_blocks_may_point_to(made, is_behind_a_block, packages):
    program = Program(kept=[])
    make = program.load("db", f"{SOURCE}    def make(): return {made}").make
    program.run(lambda: program.main.kept.append([*blobs(1), Block(500, make()) if is_behind_a_block else make()]))
    assert involved(program) == packages


def test_one_function_among_hundreds_of_items_does_not_involve_its_package():
    program = Program(kept=[])
    program.main.kept.append([program.load("db", "def make(): return lambda: None").make()])
    assert involved(program.run(lambda: program.main.kept.append(blobs(1)))) == []
