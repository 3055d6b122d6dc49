"""Growth that a check leaves out."""

from heaps import Program, blobs

from leakhunt.gate.measure.background import Background


def is_an_artefact(program, suspects=()):
    diagnosis = program.diagnose()
    (finding,) = diagnosis.findings
    assert finding.path.startswith("native stacks")
    return Background(diagnosis.histories[0].heap, 1, frozenset(map(program.address, suspects))).is_an_artefact(finding)


def test_what_ever_more_words_on_a_native_stack_point_to_is_no_leak():
    program = Program()
    for _ in program.rounds(8):
        program.stacks += blobs(20)
        program.lost = list(program.stacks)
    assert is_an_artefact(program)


def test_a_list_that_a_c_call_is_seen_to_fill_is_a_leak():
    program, items = Program(), []
    program.stacks.append(items)
    program.lost.append(items)
    assert not is_an_artefact(program.run(lambda: items.extend(blobs(1))), suspects=[items])
