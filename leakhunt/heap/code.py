"""What a snapshot keeps of a code object: its names, bytecode and lines, but no constants."""

from dataclasses import dataclass

Version = tuple[int, int]


class Unreadable(Exception):
    """The code object is damaged, or an opcode in it hides the instruction that it replaced."""


@dataclass(frozen=True)
class Code:
    name: str
    qualname: str  # equal to `name` before 3.11
    filename: str
    first_line: int
    argument_count: int  # co_argcount
    names: tuple[str, ...]  # co_names
    variables: tuple[str, ...]  # one per frame slot: co_varnames, then the cell variables, then the free ones
    local_count: int  # co_nlocals; before 3.11 the cell opcodes count from here
    free_count: int  # len(co_freevars)
    bytecode: bytes  # as it is in memory: from 3.11 specialised, with live inline caches
    line_table: bytes  # co_lnotab on 3.9, co_linetable later
