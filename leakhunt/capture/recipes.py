"""What the walk is told about types written in C. Plugins add to this; docs/plugins.md says how."""

from dataclasses import dataclass, replace
from enum import IntEnum, auto

from leakhunt.capture.cpython.layouts import ABSENT, Layout
from leakhunt.heap.labels import Kind

DEFAULT_HEADER = 16  # the size of an object's header in a build with a GIL


class Form(IntEnum):
    """How the walk treats a type and its subclasses, beyond calling tp_traverse."""

    PLAIN = 0
    OPAQUE = auto()
    STR = auto()
    BYTES = auto()
    INT = auto()
    BYTEARRAY = auto()
    SEQUENCE = auto()
    LIST = auto()
    SET = auto()
    DEQUE = auto()
    LRU_CACHE = auto()
    DICT = auto()
    TYPE = auto()
    CODE = auto()
    FUNCTION = auto()
    FRAME = auto()
    GENERATOR = auto()
    MODULE = auto()
    WEAKREF = auto()
    ORDERED_DICT = auto()


@dataclass(frozen=True)
class Field:
    """A reference that an object owns, at a fixed offset. It may be NULL."""

    name: str
    offset: int
    kind: Kind = Kind.ATTRIBUTE


@dataclass(frozen=True)
class Condition:
    """Holds when `byte & mask == value`, for the byte at `offset` of the object, or of the one at its `pointer`."""

    offset: int
    value: int
    mask: int = 0xFF
    pointer: int = 0


@dataclass(frozen=True)
class Records:
    """When an array's items are structs, any field of which may be a reference."""

    when: Condition
    strides: int  # the offset of a pointer to the array's strides, the least of which is the size of a record


@dataclass(frozen=True)
class ArrayData:
    """The offsets of a pointer to an array's packed items, of its number of dimensions, and of a pointer to those."""

    data: int
    rank: int
    shape: int
    is_owned: Condition
    holds_objects: Condition
    records: Records | None = None


@dataclass(frozen=True)
class Recipe:
    """Applies to the C type with this `tp_name`, and to its subclasses."""

    type_name: str
    fields: tuple[Field, ...] = ()
    has_true_sizeof: bool = False  # its __sizeof__ is C that only reads, and counts what the object alone owns
    array: ArrayData | None = None
    form: Form = Form.PLAIN


def fitted(recipe: Recipe, layout: Layout) -> Recipe:
    """A plugin gives the offsets of the default build. A free-threaded one has a longer header in every object."""
    extra = layout["sizeof_object"] - DEFAULT_HEADER

    def moved(condition: Condition) -> Condition:
        pointer = condition.pointer + extra if condition.pointer else 0
        return replace(condition, offset=condition.offset + extra, pointer=pointer)

    if array := recipe.array:
        offsets = (array.data + extra, array.rank + extra, array.shape + extra)
        records = Records(moved(array.records.when), array.records.strides + extra) if array.records else None
        array = ArrayData(*offsets, moved(array.is_owned), moved(array.holds_objects), records)
    fields = tuple(replace(field, offset=field.offset + extra) for field in recipe.fields)
    return replace(recipe, fields=fields, array=array)


def builtin_recipes(layout: Layout) -> list[Recipe]:
    def fields(**names: str) -> tuple[Field, ...]:
        return tuple(Field(name, layout[field]) for name, field in names.items())

    def code_at(field: str) -> tuple[Field, ...]:
        return () if layout[field] == ABSENT else (Field("", layout[field], Kind.CODE),)

    first_field = layout["sizeof_object"]
    forms = {
        Form.OPAQUE: "float complex NoneType functools._lru_list_elem _functools._lru_list_elem",
        Form.STR: "str",
        Form.BYTES: "bytes",
        Form.INT: "int",
        Form.BYTEARRAY: "bytearray",
        Form.SEQUENCE: "tuple",
        Form.LIST: "list",
        Form.SET: "set frozenset",
        Form.LRU_CACHE: "functools._lru_cache_wrapper",
        Form.DICT: "dict frozendict",
        Form.MODULE: "module",
        Form.WEAKREF: "weakref weakproxy weakcallableproxy"
        " weakref.ReferenceType weakref.ProxyType weakref.CallableProxyType",
    }
    # Not Pickler or BytesIO, whose __sizeof__ makes objects.
    sized = (
        "array.array decimal.Decimal _struct.Struct Struct xml.etree.ElementTree.Element itertools.product"
        " _pickle.Unpickler _io.BufferedReader _io.BufferedWriter _io.BufferedRandom"
    )
    function = fields(
        __defaults__="function_defaults",
        __kwdefaults__="function_kwdefaults",
        __closure__="function_closure",
        __annotations__="function_annotations",
    )
    exception = fields(
        args="exception_args",
        __traceback__="exception_traceback",
        __context__="exception_context",
        __cause__="exception_cause",
    )
    return [
        *(Recipe(name, form=form) for form, names in forms.items() for name in names.split()),
        *(Recipe(name, has_true_sizeof=True) for name in sized.split()),
        *(
            Recipe(name, code_at("generator_code"), form=Form.GENERATOR)
            for name in ("generator", "coroutine", "async_generator")
        ),
        Recipe("collections.deque", has_true_sizeof=True, form=Form.DEQUE),
        Recipe("collections.OrderedDict", has_true_sizeof=True, form=Form.ORDERED_DICT),
        Recipe("type", fields(__bases__="type_bases", __mro__="type_mro"), form=Form.TYPE),
        Recipe("code", fields(co_localsplusnames="code_variables") if layout["minor"] >= 11 else (), form=Form.CODE),
        Recipe("function", code_at("function_code") + function, form=Form.FUNCTION),
        Recipe("frame", code_at("frame_code") if layout["minor"] < 11 else (), form=Form.FRAME),
        Recipe("cell", (Field("", first_field, Kind.CONTENTS),)),
        Recipe("builtin_function_or_method", fields(__self__="method_self")),
        Recipe("traceback", fields(tb_next="traceback_next")),
        Recipe("BaseException", exception),
        Recipe("_io.BytesIO", (Field("getvalue()", first_field),)),
        Recipe("memoryview", (Field("", first_field + 8, Kind.OPAQUE),), form=Form.OPAQUE),
        Recipe("managedbuffer", (Field("obj", first_field + 24),), form=Form.OPAQUE),
    ]
