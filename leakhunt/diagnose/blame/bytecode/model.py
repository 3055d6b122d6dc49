"""What reading a code object yields."""

from dataclasses import dataclass
from typing import Literal

Action = Literal["call", "set item", "delete item", "assign", "augment", "raise"]


@dataclass(frozen=True)
class Expression:
    """`self.cache[key].items` is Expression("local", "self", (".cache", "[]", ".items"))."""

    scope: Literal["global", "local", "free", "unknown"]  # a function's own cell variables are local
    name: str  # "" when unknown: a constant, an operator's result, a display...
    hops: tuple[str, ...] = ()  # ".attribute", "[]" (subscript or slice), "()" (result of calling what precedes)

    def then(self, hop: str) -> "Expression":
        return self if self.scope == "unknown" else Expression(self.scope, self.name, (*self.hops, hop))

    @property
    def receiver(self) -> "Expression":
        return Expression(self.scope, self.name, self.hops[:-1])

    @property
    def last_name(self) -> str:
        return self.hops[-1][1:] if self.hops else self.name


UNKNOWN = Expression("unknown", "")


@dataclass(frozen=True)
class Statement:
    """One effect of a source line. Its target is never unknown.

    action      source                   target   values
    call        f(a, key=b)              f        a, b
    set item    c[k] = v, c[k] += v      c        v, k
    delete item del c[k]                 c        k
    assign      x = v, o.x = v           x, o.x   v
    assign      for x in c               x        c[]
    augment     x += v, o.x |= v         x, o.x   v
    raise       raise e                  e

    In a call with `*`, `**` or over 15 keywords, an unknown value stands for any number of arguments.
    """

    line: int
    action: Action
    target: Expression
    values: tuple[Expression, ...]

    @property
    def called(self) -> str | None:
        return self.target.last_name if self.action == "call" else None


@dataclass(frozen=True)
class Constant:
    """A literal, by its index in co_consts."""

    index: int


@dataclass(frozen=True)
class LengthCheck:
    """A branch on how `len(container)` compares with something. The container is full where it is the greater."""

    line: int
    container: Expression
    limit: Expression | Constant | int  # from 3.14 a small int is in the instruction itself
    when_full: frozenset[Statement]  # what its being full leads to, and what its having room leads to
    with_room: frozenset[Statement]
