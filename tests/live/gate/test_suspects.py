"""What a check convicts on little evidence, and what later checks learn from it. Each case has a process of its own."""

import subprocess
import sys
import textwrap

SUBCLASSES = """
    import gc, weakref
    from leakhunt.gate.measure.counters import only_new_objects_collected
    from leakhunt.gate.measure.growers import Growers
    from leakhunt.gate.measure.ownership import Tools
    from leakhunt.gate.measure.runs import Runs
    from leakhunt.gate.measure.series import recorded_series
    from leakhunt.gate.measure.survey import survey
    from leakhunt.gate.measure.tools import Runner

    class Base: pass
    class Lasting(Base): pass

    def derive():
        return type("Passing", (Base,), {})

    (table,) = (each for each in gc.get_referrers(weakref.ref(Lasting)) if type(each) is dict)
    kept = []
    gc.disable()
"""


def printed_by(*parts):
    program = "\n".join(map(textwrap.dedent, parts))
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_subclasses_that_wait_for_the_collector_make_no_suspect_of_their_table():
    program = """
        def steps():
            found = yield from survey(Runs(Growers()), Tools(Runner()))
            print(id(table) in found.suspects, id(kept) in found.suspects)

        with only_new_objects_collected():
            for _ in steps():
                derive()
                kept.append(None)
    """
    assert printed_by(SUBCLASSES, program) == ["False True"]


def test_a_survey_finds_just_what_grows_among_odd_classes_and_many_objects():
    program = """
        import sys, types
        from leakhunt.gate.measure.survey import BATCH
        from leakhunt.gate.measure.tools import Tool

        class Unhashable(type):
            __hash__ = None

        nameless = eval("type('Generated', (list,), {})", {})()
        unhashable = Unhashable("Compared", (list,), {})()
        untracked = {}
        holders = [[untracked] for _ in range(3 * BATCH)]
        tool = sys.modules["recorder"] = types.ModuleType("recorder")
        exec("calls = []; record = lambda: calls.append(None)", vars(tool))

        def steps():
            found = yield from survey(Runs(Growers()), Tools(Runner(tools=(Tool(packages=("recorder",)),))))
            print(found.suspects == {id(nameless), id(unhashable), id(untracked)})
            print([each.obj is tool.calls for grower in found.harmless for each in grower.containers])

        with only_new_objects_collected():
            for _ in steps():
                nameless.append(None)
                unhashable.append(None)
                untracked[len(untracked)] = None
                tool.record()
    """
    assert printed_by(SUBCLASSES, program) == ["True", "[True]"]


def test_a_table_of_subclasses_that_is_only_resized_is_not_convicted():
    program = """
        with recorded_series(Runner(), frozenset([id(table), id(kept)])) as series:
            series.take()
            for _ in range(1000):
                derive()
                kept.append(bytes(100))
            series.take()
            print(*(each.identity for each in series.judge_briefly(100, 0.001, 0).findings))
    """
    assert printed_by(SUBCLASSES, program) == ["__main__.kept"]


def test_holders_in_the_interpreter_have_names_of_their_own_and_are_diagnosed_once():
    program = """
        import contextvars, os
        from leakhunt.gate.measure.check import Check
        from leakhunt.gate.measure.experience import Experience

        def before_fork(): os.register_at_fork(before=lambda: None)
        def after_fork(): os.register_at_fork(after_in_child=lambda: None)
        def variable(): contextvars.ContextVar("name").set(1)

        experience = Experience(lambda subject, leak: True)
        for function in (before_fork, after_fork, variable, variable):
            result = Check(function.__name__, experience=experience).run(function)
            print(*(leak.holder for leak in result.leaks), bool(result.snapshots))
    """
    assert printed_by(program) == [
        "callbacks of os.register_at_fork(before) True",
        "callbacks of os.register_at_fork(after_in_child) True",
        "thread -> context True",
        "thread -> context False",
    ]
