"""The bytecode reader, against code objects from every real interpreter."""

import json
import subprocess
from collections import defaultdict
from dataclasses import replace
from functools import cache
from textwrap import dedent

import pytest
from harness import PROJECT
from hypothesis import given
from hypothesis import strategies as st

from leakhunt.diagnose.blame.bytecode import Expression, Statement, length_checks, line_at, statements
from leakhunt.diagnose.blame.bytecode.opcodes import opcodes_by_number
from leakhunt.heap.code import Code
from leakhunt.heap.lines import lines_by_position

ROOT = PROJECT
VERSIONS = [(3, minor) for minor in range(9, 16)]

# A comment lists its line's statements. `G:` marks a global, `F:` a free variable, and `?` is unknown.
SNIPPETS = {
    "calls": """
        def f(self, a, b):
            self.bus.listeners.append(a)  # call self.bus.listeners.append <- a
            G(a, 1, key=b.c)  # call G:G <- a, ?, b.c
            self.put(a, key=b)  # call self.put <- a, b
            G.setdefault(a, []).append(b)  # call G:G.setdefault <- a, ?; call G:G.setdefault().append <- b
            self.rows[a].add(b(), a[1:b])  # call b; call self.rows[].add <- b(), a[]
            a(b + b, -b, {b}, f"{b!r:>{9}}", (a, b), {1: a, 2: b}, lambda c=a: b)  # call a <- ?, ?, ?, ?, ?, ?, ?
    """,
    "calls that are compiled without a method load": """
        import os
        def f(a):
            os.getpid()  # call G:os.getpid
            G.rows[a](a)  # call G:G.rows[] <- a
    """,
    "unpacking calls": """
        def f(self, a, b):
            self.add(*a)  # call self.add <- ?
            self.add(a, *b, self)  # call self.add <- a, ?, self
            self.add(a, key=b, **self)  # call self.add <- a, b, ?
            self.add(*a, one=a, two=b)  # call self.add <- ?, a, b
            self.add(*{a: b})  # call self.add <- ?
    """,
    "real containers": """
        def f(a):
            items = []  # assign items <- ?
            table = {}  # assign table <- ?
            text = "a"  # assign text <- ?
            items.append(a)  # call items.append <- a
            items[0] = len(items)  # call G:len <- items; set item items <- G:len(), ?
            table[text] = items[0]  # set item table <- items[], text
            text += text  # augment text <- text
    """,
    "stores": """
        def f(self, a, b):
            global H
            self.cache[a] = b  # set item self.cache <- b, a
            G[a][b] = self  # set item G:G[] <- self, b
            a[1:b] = self  # set item a <- self, ?
            self.head = a.next = b  # assign self.head <- b; assign a.next <- b
            H = a  # assign G:H <- a
            x = self.items; x.append(a)  # assign x <- self.items; call x.append <- a
            a.x, a.y = b, self  # assign a.x <- b; assign a.y <- self
            a.x, a.y, a.z = a, b, self  # assign a.x <- a; assign a.y <- b; assign a.z <- self
            x, y = a  # assign x <- ?; assign y <- ?
            x, *y, a.z = a  # assign x <- ?; assign y <- ?; assign a.z <- ?
            a.add(y := b.c)  # assign y <- b.c; call a.add <- b.c
    """,
    "in-place operators": """
        def f(self, a, b):
            global G
            self.log += a  # augment self.log <- a
            self.cache[a] += b  # set item self.cache <- b, a
            self.cache[a:b] += b  # set item self.cache <- b, ?
            G |= a.b  # augment G:G <- a.b
            a += [b]  # augment a <- ?
            a = a + b  # assign a <- ?
    """,
    "closures": """
        def f(a, b):
            seen = a.b  # assign seen <- a.b
            def inner(c):  # assign inner <- ?
                nonlocal b
                seen.append(a)  # call F:seen.append <- F:a
                b += c  # augment F:b <- c
            seen.add(inner, b)  # call seen.add <- inner, b
            inner(a)  # call inner <- a
    """,
    "classes": """
        def f(a):
            class C(dict):  # assign C <- ?
                table = a.b  # assign G:table <- F:a.b
                def put(self, key):  # assign G:put <- ?
                    super().setdefault(key, self)  # call G:super; call G:super().setdefault <- key, self
                    self.__all = key  # assign self._C__all <- key
            C().put(a)  # call C; call C().put <- a
    """,
    "branches in expressions": """
        def f(self, a, b):
            self.add(a if b else self, b)  # call self.add <- ?, b
            self.add(a if b else a)  # call self.add <- a
            self.add(a or b, a and b, a is b is self, not a, b)  # call self.add <- ?, ?, ?, ?, b
            (a if b else self).add(b)
            self.cache[a if b is None else b] = a  # set item self.cache <- a, ?
            for x in a:  # assign x <- a[]
                pass
    """,
    "loops": """
        def f(self, a):
            for x in a.items():  # call a.items; assign x <- a.items()[]
                if x:
                    self.seen.add(x)  # call self.seen.add <- x
                    continue
                self.other.add(x)  # call self.other.add <- x
            while a.more() is None:  # call a.more
                G.append(a)  # call G:G.append <- a
    """,
    "comprehensions": """
        def f(self, a):
            self.add([G.put(x) for x in -a if x], a)  # assign x <- ?; call G:G.put <- x; call self.add <- ?, a
            self.add({x: y for x in -a for y in x}, a)  # assign x <- ?; assign y <- x[]; call self.add <- ?, a
            self.add({x for x in -a}, (x for x in a), a)  # assign x <- ?; call self.add <- ?, ?, a
            self.add(*[x for x in -a])  # assign x <- ?; call self.add <- ?
    """,
    "handlers": """
        def f(self, a):
            try:
                with a.lock as held, a:  # assign held <- ?
                    self.body.append(held)  # call self.body.append <- held
                raise KeyError(a)  # call G:KeyError <- a; raise G:KeyError()
            except KeyError as error:  # assign error <- ?
                self.errors.append(error)  # call self.errors.append <- error
                raise error from None  # raise error
            except ValueError:
                raise
            finally:
                self.done[a] = self  # set item self.done <- self, a
    """,
    "generators": """
        def f(self, a):
            self.add((yield a), a)  # call self.add <- ?, a
            self.add((yield from a), a)  # call self.add <- ?, a
    """,
    "coroutines": """
        async def f(self, a):
            await self.queue.put(a)  # call self.queue.put <- a
            self.log.append(await a.read(), a)  # call a.read; call self.log.append <- ?, a
            self.cache[await a] = a  # set item self.cache <- a, ?
            async with a as held:  # assign held <- ?
                async for x in held:  # assign x <- ?
                    self.seen.add(x)  # call self.seen.add <- x
            self.last = a  # assign self.last <- a
    """,
    "extended arguments": "def f(a):\n    for _ in a:  # assign _ <- a[]\n"
    + "".join(f"        v{n} = a.n{n}(G)  # call a.n{n} <- G:G; assign v{n} <- a.n{n}()\n" for n in range(300)),
}

STANDARD_LIBRARY = [
    "argparse.py",
    "asyncio/base_events.py",
    "asyncio/streams.py",
    "collections/__init__.py",
    "contextlib.py",
    "dataclasses.py",
    "functools.py",
    "logging/__init__.py",
    "threading.py",
    "weakref.py",
]


def ask(python, *arguments, stdin=None):
    command = [python, "-B", ROOT / "tests/targets/dump_code.py", *arguments]
    answer = json.loads(subprocess.check_output(command, input=json.dumps(stdin).encode()))
    return tuple(answer["version"]), answer["results"]


def load(fields):
    converted = {name: tuple(fields[name]) for name in ("names", "variables")}
    return Code(**fields | converted | {name: bytes.fromhex(fields[name]) for name in ("bytecode", "line_table")})


def spell(expression):
    return expression.name + "".join(expression.hops)


def describe(statement):
    marks = {"global": "G:", "free": "F:", "local": "", "unknown": "?"}
    target, *values = [marks[each.scope] + spell(each) for each in (statement.target, *statement.values)]
    return f"{statement.action} {target} <- {', '.join(values)}".removesuffix(" <- ")


def described(dumps, version):
    return {(each.line, describe(each)) for dump in dumps for each in statements(load(dump), version)}


def annotated(source):
    comments = [line.partition("  # ")[2] for line in source.splitlines()]
    return {(line, part) for line, comment in enumerate(comments, 1) if comment for part in comment.split("; ")}


@cache
def snippet_dumps(python):
    version, results = ask(python, "snippets", stdin=[dedent(source) for source in SNIPPETS.values()])
    return version, dict(zip(SNIPPETS, results, strict=True))


@pytest.mark.parametrize("name", SNIPPETS)
def test_snippet_gives_exactly_its_statements(python, name):
    version, dumps = snippet_dumps(python)
    states, expected = dumps[name], annotated(SNIPPETS[name])
    assert (states["specialised"] != states["cold"]) == (version >= (3, 11))
    assert states["monitored"] != states["specialised"] or version < (3, 12)
    for state in ("cold", "specialised", "monitored"):
        assert described(states[state], version) == expected, state


def test_code_instrumented_for_line_events_gives_nothing(python):
    version, dumps = snippet_dumps(python)
    expected = set() if version >= (3, 12) else annotated(SNIPPETS["stores"])
    assert described(dumps["stores"]["traced"], version) == expected


def test_branch_that_rejoins_through_a_handler_is_not_mistaken_for_the_other(python):
    source = "async def f(a, b):\n a.add(a if b else [x async for x in b])\n for y in a: pass"
    version, [states] = ask(python, "snippets", stdin=[source])
    found = {text for _, text in described(states["cold"], version)}
    assert found - {"call a.add <- ?"} == {"assign x <- ?", "assign y <- a[]"}


def test_class_pattern_does_not_bind_an_item_of_its_subject(python):
    if snippet_dumps(python)[0] < (3, 10):
        pytest.skip("match is new in 3.10")
    source = "def f(a):\n match a:\n  case KeyError(args=x): a.add(x)"
    version, [states] = ask(python, "snippets", stdin=[source])
    assert described(states["cold"], version) == {(3, "assign x <- ?"), (3, "call a.add <- x")}


# Each body is that of `f(a, b)`. It gives the calls on `b` that a full `a` leads to, and those that room in it does.
LENGTH_CHECKS = {
    "b.before()\nif len(a) > G: b.full()\nelse: b.room()\nb.after()": ("full", "room"),
    "if G > len(a): b.room()": ("", "room"),
    "if not len(a) <= G: b.full()": ("full", ""),
    "if len(a) != G: return\nb.full()": ("full", ""),
    "while len(a) >= G: b.full()\nb.after()": ("full", "after"),
    "if len(a) == G or b: b.full()\nb.after()": ("full", ""),
    "if b or len(a) >= G: b.full()\nb.after()": ("full", ""),
    "if len(a) >= G and b: raise b\nb.room()": ("", "room"),
    "if len(a) < G: b.room()\nif b: b.after()": ("", "room"),
    "for _ in b:\n if len(a) > G: continue\n b.room()\nb.after()": ("", "room"),
    "with b:\n if len(a) > G: b.full()\n b.after()": ("full", ""),
}


def test_length_check_gives_what_each_side_leads_to(python):
    sources = ["def f(a, b):\n " + body.replace("\n", "\n ") for body in LENGTH_CHECKS]
    version, results = ask(python, "snippets", stdin=sources)
    for (body, expected), states in zip(LENGTH_CHECKS.items(), results, strict=True):
        for state in ("cold", "specialised", "monitored"):
            # Some releases compile a loop's condition twice.
            checks = [each for dump in states[state] for each in length_checks(load(dump), version)]
            assert {(spell(check.container), spell(check.limit)) for check in checks} == {("a", "G")}
            sides = (set().union(*side) for side in zip(*((c.when_full, c.with_room) for c in checks), strict=True))
            calls = [{each.called for each in side if each.target.name == "b"} - {None, "b"} for side in sides]
            assert tuple(map("".join, calls)) == expected, (body, state)


def test_comparison_that_decides_nothing_or_has_no_plain_length_is_no_check(python):
    source = "def f(a, b):\n b.add(len(a) > G)\n if len(a) > G + 1 or id(a) > G or len(a) in G: a.pop()"
    version, [states] = ask(python, "snippets", stdin=[source])
    assert [each for dump in states["cold"] for each in length_checks(load(dump), version)] == []


def agrees(statement, entry):
    if statement.action != entry["action"] or spell(statement.target) not in entry["targets"]:
        return False
    values = [spell(value) for value in statement.values]
    if entry["unpacks"]:
        return set(values) <= {""}.union(*entry["values"])
    return len(values) == len(entry["values"]) and all(
        value in ["", *spellings] for value, spellings in zip(values, entry["values"], strict=True)
    )


def compare_with_syntax_tree(module, version):
    """The statements that the source does not have, the plain ones of the source, and those of them not found."""
    entries_by_line = defaultdict(list)
    for entry in module["expected"]:
        for line in range(entry["lines"][0], entry["lines"][1] + 1):
            entries_by_line[line].append(entry)
    wrong, matched = [], set()
    for code in map(load, module["codes"]):
        for statement in statements(code, version):
            matches = {id(entry) for entry in entries_by_line[statement.line] if agrees(statement, entry)}
            matched |= matches
            if not matches:
                wrong.append(f"{code.filename}:{statement.line}: {describe(statement)}")
    plain = [entry for entry in module["expected"] if entry["plain"]]
    return wrong, plain, [entry for entry in plain if id(entry) not in matched]


@cache
def library_dumps(python):
    return ask(python, "modules", *STANDARD_LIBRARY)


def test_standard_library_agrees_with_its_syntax_tree(python):
    version, modules = library_dumps(python)
    comparisons = [compare_with_syntax_tree(module, version) for module in modules]
    wrong, plain, missed = ([item for part in parts for item in part] for parts in zip(*comparisons, strict=True))
    assert wrong == []
    assert len(plain) > 4000
    assert len(missed) / len(plain) < 0.001, missed


def test_lines_equal_the_interpreters_own(python):
    version, modules = library_dumps(python)
    for module in modules:
        for code, lines in zip(map(load, module["codes"]), module["lines"], strict=True):
            assert lines_by_position(code, version) == lines
            offsets = [-2, 0, len(lines) // 2 * 2, 2 * len(lines) - 2, 2 * len(lines)]
            expected = [None, lines[0], lines[len(lines) // 2], lines[-1], None]
            assert [line_at(code, version, offset) for offset in offsets] == expected


def test_opcode_table_is_what_the_interpreter_says(python):
    own = json.loads(subprocess.check_output([python, ROOT / "tools/generate_opcodes.py"]))
    recorded = json.loads((ROOT / "leakhunt/diagnose/blame/bytecode/opcodes.json").read_text())
    [(version, table)] = own.items()
    assert recorded[version] == table


def assemble(version, program):
    """A code object, all on line 1, from (opcode name, argument) pairs."""
    opcodes = {opcode.name: opcode for opcode in opcodes_by_number(version).values()}
    bytecode = b"".join(
        bytes([opcodes[name].numbers[0], argument]) + bytes(2 * opcodes[name].caches) for name, argument in program
    )
    per_unit = {(3, 9): b"", (3, 10): b"\x02\x00"}.get(version, b"\x80\x00")
    names = tuple("abcdefgh")
    return Code("f", "f", "f.py", 1, 0, names, names, 4, 2, bytecode, per_unit * (len(bytecode) // 2))


@pytest.mark.parametrize("version", VERSIONS, ids=str)
def test_damage_gives_nothing(version):
    program = [("LOAD_FAST", 0), ("STORE_FAST", 1), ("LOAD_CONST", 0), ("RETURN_VALUE", 0)]
    code = assemble(version, program)
    assert statements(code, version) == [Statement(1, "assign", Expression("local", "b"), (Expression("local", "a"),))]
    assert statements(code, (3, 99)) == []
    assert statements(replace(code, variables=("a",)), version) == []
    assert statements(replace(code, bytecode=code.bytecode[:-1]), version) == []
    assert statements(assemble(version, [*program, ("JUMP_FORWARD", 100)]), version) == []
    damaged = replace(code, line_table=code.line_table + b"\xe8")
    assert statements(damaged, version) == []
    assert line_at(damaged, version, 0) is None


@pytest.mark.parametrize("version", VERSIONS, ids=str)
@given(bytecode=st.binary(), line_table=st.binary(), offset=st.integers(-4, 40))
def test_random_bytes_never_raise(version, bytecode, line_table, offset):
    code = replace(assemble(version, []), bytecode=bytecode, line_table=line_table)
    assert all(statement.line >= 0 for statement in statements(code, version))
    assert (line_at(code, version, offset) or 0) >= 0


@pytest.mark.parametrize("version", VERSIONS, ids=str)
@given(random=st.randoms(use_true_random=True))
def test_random_instructions_never_raise(version, random):
    """Random bytes seldom get past decoding; these reach the stack machine."""
    names = sorted({opcode.name for opcode in opcodes_by_number(version).values()})
    names += ["EXTENDED_ARG"] * 3 + ["LOAD_FAST"] * 30
    for _ in range(10):
        program = [(random.choice(names), random.randrange(6)) for _ in range(random.randrange(30))]
        assert all(check.line == 1 for check in length_checks(assemble(version, program), version))
        for statement in statements(assemble(version, program), version):
            assert all(isinstance(each, Expression) for each in (statement.target, *statement.values))
