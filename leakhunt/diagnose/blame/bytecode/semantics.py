"""What each opcode does to a stack of expressions, and which statement it completes."""

from collections.abc import Callable

from leakhunt.diagnose.blame.bytecode.instructions import Instruction
from leakhunt.diagnose.blame.bytecode.model import UNKNOWN, Constant, Expression
from leakhunt.diagnose.blame.bytecode.stack import (
    LEN,
    MAX_DEPTH,
    Augmented,
    Display,
    Iteration,
    Length,
    Stack,
    expression,
    unpacked,
)
from leakhunt.diagnose.blame.bytecode.step import Step

Handler = Callable[[Step, int], None]
_HANDLERS: dict[str, Handler] = {}

_INPLACE_OPERATORS = range(13, 26)  # arguments of BINARY_OP
_SUBSCRIPT_OPERATOR = 26  # from 3.14
_LIST_TO_TUPLE_INTRINSIC = 6

# Prefixes of the opcodes that only push or only pop. Any other is taken to overwrite the top of the stack as well.
_PUSH_OR_POP_ONLY = (
    "DELETE_",
    "END_FOR",
    "EXTENDED_ARG",
    "FOR_ITER",
    "JUMP_",
    "LOAD_ASSERTION_ERROR",
    "LOAD_BUILD_CLASS",
    "LOAD_CLOSURE",
    "LOAD_COMMON_CONSTANT",
    "LOAD_LOCALS",
    "MAKE_CELL",
    "NOP",
    "NOT_TAKEN",
    "POP_",
    "RESUME",
    "SETUP_FINALLY",
)


def execute(step: Step, instruction: Instruction) -> None:
    """Runs an instruction that falls through."""
    name = instruction.opcode.name
    handler = _inplace_operator if name.startswith("INPLACE_") else _HANDLERS.get(name)
    if handler:
        handler(step, instruction.argument)
    else:
        apply_effect(step.stack, name, instruction.opcode.effect(instruction.argument))


def apply_effect(stack: Stack, name: str, effect: int) -> None:
    """Runs an opcode of which only the change in depth is known."""
    if name.startswith(_PUSH_OR_POP_ONLY):
        produced = max(effect, 0)
    elif name.startswith("BUILD_"):
        produced = 1
    else:
        produced = max(effect, 0) + 1
    stack.replace_with_unknowns(produced - effect, produced)


def _handles(*names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


def _halves(argument: int) -> tuple[int, int]:
    """A superinstruction packs two variable numbers into its argument."""
    return divmod(argument, 16)


# Loads


@_handles("LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_FAST_CHECK")
def _load_fast(step: Step, argument: int) -> None:
    step.stack.push(step.variable(argument))


@_handles("LOAD_FAST_LOAD_FAST", "LOAD_FAST_BORROW_LOAD_FAST_BORROW")
def _load_two(step: Step, argument: int) -> None:
    step.stack.push(*map(step.variable, _halves(argument)))


@_handles("LOAD_DEREF", "LOAD_CLASSDEREF")
def _load_cell(step: Step, argument: int) -> None:
    step.stack.push(step.cell_variable(argument))


@_handles("LOAD_FROM_DICT_OR_DEREF")
def _load_cell_in_class(step: Step, argument: int) -> None:
    step.stack.drop(1)
    _load_cell(step, argument)


@_handles("LOAD_CONST")
def _load_constant(step: Step, argument: int) -> None:
    step.stack.push(Constant(argument))


@_handles("LOAD_SMALL_INT")
def _load_small_int(step: Step, argument: int) -> None:
    step.stack.push(argument)


@_handles("LOAD_NAME")
def _load_name(step: Step, argument: int) -> None:
    step.stack.push(step.global_variable(argument))


@_handles("LOAD_GLOBAL")
def _load_global(step: Step, argument: int) -> None:
    index, for_call = divmod(argument, 2) if step.version >= (3, 11) else (argument, 0)
    _push_loaded(step, step.global_variable(index), for_call)


@_handles("LOAD_ATTR")
def _load_attribute(step: Step, argument: int) -> None:
    index, for_call = divmod(argument, 2) if step.version >= (3, 12) else (argument, 0)
    _push_loaded(step, step.attribute(expression(step.stack.pop()), index), for_call)


@_handles("LOAD_METHOD")
def _load_method(step: Step, argument: int) -> None:
    _push_loaded(step, step.attribute(expression(step.stack.pop()), argument), for_call=1)


@_handles("LOAD_SUPER_ATTR")
def _load_super_attribute(step: Step, argument: int) -> None:
    callee, *arguments = step.stack.take_expressions(3)
    step.report("call", callee, *(arguments if argument & 2 else ()))  # unset for a bare `super()`
    _push_loaded(step, step.attribute(callee.then("()"), argument >> 2), argument & 1)


def _push_loaded(step: Step, value: Expression, for_call: int) -> None:
    """A call's NULL lies below its callee before 3.13, and above it since."""
    null = [None] * for_call
    step.stack.push(*([value, *null] if step.version >= (3, 13) else [*null, value]))


@_handles("PUSH_NULL", "LOAD_FAST_AND_CLEAR")
def _push_nothing(step: Step, argument: int) -> None:
    step.stack.push(None)


# Loops


@_handles("GET_ITER")
def _start_loop(step: Step, argument: int) -> None:
    """From 3.15 an index lies above the iterator. The same stands in for that."""
    source = step.stack.pop()
    # A comprehension that is a function gets an iterator in the hidden argument `.0`.
    item = expression(source).then("[]") if expression(source).name.isidentifier() else UNKNOWN
    iteration = source if isinstance(source, Iteration) else Iteration(item)
    step.stack.push(*[iteration] * (2 if step.version >= (3, 15) else 1))


@_handles("FOR_ITER")
def _next_item(step: Step, argument: int) -> None:
    source = step.stack.pop()
    step.stack.push(source, source.item if isinstance(source, Iteration) else UNKNOWN)


# Operators


@_handles("BINARY_SUBSCR")
def _subscript(step: Step, argument: int) -> None:
    step.stack.push(step.stack.take_expressions(2)[0].then("[]"))


@_handles("BINARY_SLICE")
def _slice(step: Step, argument: int) -> None:
    step.stack.push(step.stack.take_expressions(3)[0].then("[]"))


def _inplace_operator(step: Step, argument: int) -> None:
    step.stack.push(Augmented(step.stack.take_expressions(2)[1]))


@_handles("BINARY_OP")
def _binary_operator(step: Step, argument: int) -> None:
    if argument in _INPLACE_OPERATORS:
        _inplace_operator(step, argument)
    elif argument == _SUBSCRIPT_OPERATOR:
        _subscript(step, argument)
    else:
        step.stack.replace_with_unknowns(2, 1)


@_handles("MATCH_CLASS")
def _match_class(step: Step, argument: int) -> None:
    step.stack.replace_with_unknowns(3, 2 if step.version == (3, 10) else 1)


# Stores


def _store(step: Step, target: Expression) -> None:
    value = step.stack.pop()
    if isinstance(value, Augmented):
        step.report("augment", target, value.operand)
    elif value is not None:
        step.report("assign", target, expression(value))


@_handles("STORE_FAST")
def _store_fast(step: Step, argument: int) -> None:
    _store(step, step.variable(argument))


@_handles("STORE_FAST_STORE_FAST")
def _store_two(step: Step, argument: int) -> None:
    for index in _halves(argument):
        _store_fast(step, index)


@_handles("STORE_FAST_LOAD_FAST")
def _store_and_load(step: Step, argument: int) -> None:
    stored, loaded = _halves(argument)
    _store_fast(step, stored)
    _load_fast(step, loaded)


@_handles("STORE_DEREF")
def _store_cell(step: Step, argument: int) -> None:
    _store(step, step.cell_variable(argument))


@_handles("STORE_GLOBAL", "STORE_NAME")
def _store_global(step: Step, argument: int) -> None:
    _store(step, step.global_variable(argument))


@_handles("STORE_ATTR")
def _store_attribute(step: Step, argument: int) -> None:
    _store(step, step.attribute(expression(step.stack.pop()), argument))


@_handles("STORE_SUBSCR")
def _store_item(step: Step, argument: int) -> None:
    container, key = step.stack.take_expressions(2)
    value = step.stack.pop()
    step.report("set item", container, value.operand if isinstance(value, Augmented) else expression(value), key)


@_handles("DELETE_SUBSCR")
def _delete_item(step: Step, argument: int) -> None:
    container, key = step.stack.take_expressions(2)
    step.report("delete item", container, key)


@_handles("STORE_SLICE")
def _store_slice(step: Step, argument: int) -> None:
    step.stack.replace_with_unknowns(2, 1)
    _store_item(step, argument)


@_handles("RAISE_VARARGS")
def _raise(step: Step, argument: int) -> None:
    if argument:
        step.report("raise", step.stack.take_expressions(argument)[0])


# Calls


def _finish_call(step: Step, callee_slots: int, arguments: tuple[Expression, ...]) -> None:
    """Of two callee slots one is NULL, except that a decorator's argument takes the second."""
    filled = [expression(slot) for slot in step.stack.take(callee_slots) if slot is not None]
    callee, *leading = filled or [UNKNOWN]
    step.report("call", callee, *leading, *arguments)
    step.stack.push(Length(arguments[0]) if callee == LEN and len(arguments) == 1 else callee.then("()"))


@_handles("CALL", "CALL_METHOD")
def _call(step: Step, argument: int) -> None:
    _finish_call(step, 2, step.stack.take_expressions(argument))


@_handles("CALL_KW")
def _call_with_keywords(step: Step, argument: int) -> None:
    step.stack.drop(1)
    _call(step, argument)


@_handles("CALL_FUNCTION")
def _call_function(step: Step, argument: int) -> None:
    _finish_call(step, 1, step.stack.take_expressions(argument))


@_handles("CALL_FUNCTION_KW")
def _call_function_with_keywords(step: Step, argument: int) -> None:
    step.stack.drop(1)
    _call_function(step, argument)


@_handles("CALL_FUNCTION_EX")
def _call_with_unpacking(step: Step, argument: int) -> None:
    mapping = step.stack.pop() if step.version >= (3, 14) or argument & 1 else None
    keywords = () if mapping is None else unpacked(mapping, is_dict=True)
    positional = unpacked(step.stack.pop(), is_dict=False)
    _finish_call(step, 2 if step.version >= (3, 11) else 1, positional + keywords)


@_handles("PRECALL", "KW_NAMES", "LIST_TO_TUPLE")
def _leave_stack_alone(step: Step, argument: int) -> None:
    """`dis` has PRECALL pop the arguments, but they stay on the stack until CALL."""


@_handles("CALL_INTRINSIC_1")
def _call_intrinsic(step: Step, argument: int) -> None:
    if argument != _LIST_TO_TUPLE_INTRINSIC:
        step.stack.replace_with_unknowns(1, 1)


# Displays


def _build(step: Step, slot_count: int, stride: int, is_dict: bool) -> None:
    if slot_count > MAX_DEPTH:
        step.stack.replace_with_unknowns(slot_count, 1)
    else:
        step.stack.push(Display(step.stack.take_expressions(slot_count)[stride - 1 :: stride], is_dict))


@_handles("BUILD_LIST", "BUILD_TUPLE")
def _build_sequence(step: Step, argument: int) -> None:
    _build(step, argument, stride=1, is_dict=False)


@_handles("BUILD_MAP")
def _build_dict(step: Step, argument: int) -> None:
    _build(step, 2 * argument, stride=2, is_dict=True)


@_handles("BUILD_CONST_KEY_MAP")
def _build_dict_with_constant_keys(step: Step, argument: int) -> None:
    step.stack.drop(1)
    _build(step, argument, stride=1, is_dict=True)


def _grow(step: Step, depth: int, values: tuple[Expression, ...]) -> None:
    slots = list(step.stack.take(depth))
    if slots and isinstance(display := slots[0], Display):
        grown = display.values + values
        slots[0] = Display(grown, display.is_dict) if len(grown) <= MAX_DEPTH else UNKNOWN
    step.stack.push(*slots)


@_handles("LIST_APPEND")
def _append(step: Step, argument: int) -> None:
    _grow(step, argument, step.stack.take_expressions(1))


@_handles("MAP_ADD")
def _add_entry(step: Step, argument: int) -> None:
    _grow(step, argument, step.stack.take_expressions(2)[1:])


@_handles("LIST_EXTEND")
def _extend(step: Step, argument: int) -> None:
    _grow(step, argument, unpacked(step.stack.pop(), is_dict=False))


@_handles("DICT_MERGE", "DICT_UPDATE")
def _update(step: Step, argument: int) -> None:
    _grow(step, argument, unpacked(step.stack.pop(), is_dict=True))


# Shuffles


@_handles("COPY")
def _copy(step: Step, depth: int) -> None:
    slots = step.stack.take(depth)
    step.stack.push(*slots, *slots[:1])


@_handles("DUP_TOP")
def _duplicate(step: Step, argument: int) -> None:
    _copy(step, 1)


@_handles("DUP_TOP_TWO")
def _duplicate_two(step: Step, argument: int) -> None:
    step.stack.push(*step.stack.take(2) * 2)


@_handles("SWAP")
def _swap(step: Step, depth: int) -> None:
    if depth > 1:
        deepest, *between, top = step.stack.take(depth)
        step.stack.push(top, *between, deepest)


@_handles("ROT_N")
def _rotate(step: Step, depth: int) -> None:
    slots = step.stack.take(depth)
    step.stack.push(*slots[-1:], *slots[:-1])


_HANDLERS["ROT_TWO"] = lambda step, _: _rotate(step, 2)
_HANDLERS["ROT_THREE"] = lambda step, _: _rotate(step, 3)
_HANDLERS["ROT_FOUR"] = lambda step, _: _rotate(step, 4)
