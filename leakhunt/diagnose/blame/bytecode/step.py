"""The state that one instruction works on."""

from collections.abc import Sequence

from leakhunt.diagnose.blame.bytecode.model import UNKNOWN, Action, Expression, Statement
from leakhunt.diagnose.blame.bytecode.stack import Slots, Stack
from leakhunt.heap.code import Code, Unreadable, Version

# The compiler stores to these in module and class bodies, with no statement in the source.
_IMPLICIT_VARIABLES = {
    "__annotate__",
    "__annotate_func__",
    "__annotations__",
    "__classcell__",
    "__classdict__",
    "__classdictcell__",
    "__conditional_annotations__",
    "__doc__",
    "__firstlineno__",
    "__module__",
    "__qualname__",
    "__static_attributes__",
    "__type_params__",
}


class Step:
    def __init__(self, code: Code, version: Version, line: int | None, slots: Slots) -> None:
        self.code = code
        self.version = version
        self.line = line
        self.stack = Stack(slots)
        self.statements: list[Statement] = []

    def report(self, action: Action, target: Expression, *values: Expression) -> None:
        implicit = not target.hops and (target.name in _IMPLICIT_VARIABLES or not target.name.isidentifier())
        if self.line is not None and target != UNKNOWN and not implicit:
            self.statements.append(Statement(self.line, action, target, values))

    def attribute(self, owner: Expression, index: int) -> Expression:
        return owner.then("." + _name(self.code.names, index))

    def global_variable(self, index: int) -> Expression:
        return Expression("global", _name(self.code.names, index))

    def variable(self, index: int) -> Expression:
        is_free = index >= len(self.code.variables) - self.code.free_count
        return Expression("free" if is_free else "local", _name(self.code.variables, index))

    def cell_variable(self, index: int) -> Expression:
        return self.variable(index if self.version >= (3, 11) else self.code.local_count + index)


def _name(names: Sequence[str], index: int) -> str:
    if not 0 <= index < len(names):
        raise Unreadable
    return names[index]
