"""Recovers statements and length checks from the bytecode of CPython 3.9 to 3.15, whatever version the host runs."""

from leakhunt.diagnose.blame.bytecode.checks import length_checks
from leakhunt.diagnose.blame.bytecode.flow import statements
from leakhunt.diagnose.blame.bytecode.model import Constant, Expression, LengthCheck, Statement
from leakhunt.diagnose.blame.bytecode.warmth import warm_lines
from leakhunt.heap.lines import line_at

__all__ = ["Constant", "Expression", "LengthCheck", "Statement", "length_checks", "line_at", "statements", "warm_lines"]
