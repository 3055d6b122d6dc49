"""Prints, as JSON, the code objects of this interpreter as a snapshot would keep them.

dump_code.py modules FILE...   those of standard library files, with what `ast` finds in their source
dump_code.py snippets          those of each source in the JSON list on stdin, before and after running its `f`
"""

import contextlib
import dis
import inspect
import json
import os
import sys
import tokenize

from bytecode_oracle import expected_statements

WARM_UP_CALLS = 100


def code_objects(code):
    yield code
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from code_objects(constant)


def own_lines(code):
    """The interpreter's own answer for each code unit."""
    if hasattr(code, "co_lines"):
        return [line for start, end, line in code.co_lines() for _ in range(start, end, 2)]
    starts, lines = dict(dis.findlinestarts(code)), []
    for offset in range(0, len(code.co_code), 2):
        lines.append(starts[offset] if offset in starts else lines[-1])
    return lines


def dump(code):
    modern = sys.version_info >= (3, 11)
    cells = [name for name in code.co_cellvars if not (modern and name in code.co_varnames)]
    return {
        "name": code.co_name,
        "qualname": code.co_qualname if modern else code.co_name,
        "filename": code.co_filename,
        "first_line": code.co_firstlineno,
        "argument_count": code.co_argcount,
        "names": code.co_names,
        "variables": [*code.co_varnames, *cells, *code.co_freevars],
        "local_count": code.co_nlocals,
        "free_count": len(code.co_freevars),
        "bytecode": (code._co_code_adaptive if modern else code.co_code).hex(),
        "line_table": (code.co_linetable if sys.version_info >= (3, 10) else code.co_lnotab).hex(),
    }


def dump_module(name):
    path = os.path.join(os.path.dirname(os.__file__), name)
    with tokenize.open(path) as file:
        source = file.read()
    codes = list(code_objects(compile(source, path, "exec")))
    return {
        "codes": [dump(code) for code in codes],
        "lines": [own_lines(code) for code in codes],
        "expected": expected_statements(source),
    }


class Anything:
    """Stands for every name in a snippet, and puts up with whatever the snippet does to it."""

    def __getattr__(self, name):
        return self

    def _itself(self, *arguments, **keywords):
        return self

    __call__ = __getitem__ = __setitem__ = __add__ = __or__ = __neg__ = __enter__ = __exit__ = _itself

    async def _itself_later(self, *arguments):
        return self

    __aenter__ = __aexit__ = _itself_later

    def __await__(self):
        return self._itself_later().__await__()

    def __iter__(self):
        return iter([self, self])

    async def __aiter__(self):
        yield self

    def __len__(self):
        return 2

    def __lt__(self, other):
        return False

    __le__ = __gt__ = __ge__ = __lt__

    def keys(self):
        return []


def run(function):
    arguments = [Anything() for _ in range(function.__code__.co_argcount)]
    with contextlib.suppress(KeyError, StopIteration):
        result = function(*arguments)
        if inspect.iscoroutine(result):
            result.send(None)
        elif inspect.isgenerator(result):
            list(result)


@contextlib.contextmanager
def monitored():
    """Instruments everything but lines and instructions, whose opcodes hide the ones they replace."""
    if sys.version_info < (3, 12):
        yield
        return
    events = sys.monitoring.events
    sys.monitoring.use_tool_id(2, "test")
    sys.monitoring.set_events(
        2, events.CALL | events.JUMP | events.BRANCH | events.PY_START | events.PY_RETURN | events.PY_YIELD
    )
    yield
    sys.monitoring.set_events(2, 0)
    sys.monitoring.free_tool_id(2)


def dump_snippet(source):
    namespace = {"G": Anything()}
    exec(source, namespace)
    function = namespace["f"]
    codes = list(code_objects(function.__code__))
    states = {"cold": [dump(code) for code in codes]}
    for _ in range(WARM_UP_CALLS):
        run(function)
    states["specialised"] = [dump(code) for code in codes]
    with monitored():
        run(function)
        states["monitored"] = [dump(code) for code in codes]
    sys.settrace(lambda *event: None)
    run(function)
    states["traced"] = [dump(code) for code in codes]
    sys.settrace(None)
    return states


if __name__ == "__main__":
    if sys.argv[1] == "modules":
        results = [dump_module(name) for name in sys.argv[2:]]
    else:
        results = [dump_snippet(source) for source in json.load(sys.stdin)]
    print(json.dumps({"version": sys.version_info[:2], "results": results}))
