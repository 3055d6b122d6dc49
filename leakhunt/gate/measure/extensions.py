"""Tells which extension a line calls, from the objects that it names. No tracer is told of a call into C."""

import ctypes
import dis
import inspect
import sys
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.machinery import EXTENSION_SUFFIXES
from types import BuiltinFunctionType, CodeType, FrameType

from leakhunt.gate.measure.counters import c_function

VARIABLE_LOADS = ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "STORE_FAST_LOAD_FAST")
ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
# For PyType_GetSlot(): Py_tp_dealloc, Py_tp_init and Py_tp_new. A type that is written in C has one of them in C.
SLOTS = (52, 60, 65)
# All of Cython's modules share one type for their functions.
CYTHON_FUNCTION = "cython_function_or_method"


class _SymbolInfo(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), *((name, ctypes.c_void_p) for name in ("base", "symbol", "address")))


def named_on(frame: FrameType, line: int) -> Iterator[object]:
    """The values of the line's variables, and of their attributes. This runs none of their code."""
    for variable, *attributes in _names_on(frame.f_code, line):
        value = frame.f_locals.get(variable, frame.f_globals.get(variable))
        yield value
        for attribute in attributes:
            yield (value := inspect.getattr_static(value, attribute, None))


@lru_cache(maxsize=1024)
def _names_on(code: CodeType, line: int) -> list[list[str]]:
    """Such as [["ujson", "loads"], ["text"]]."""
    spans = [range(start, end) for start, end, number in code.co_lines() if number == line]
    names: list[list[str]] = []
    for each in dis.get_instructions(code):
        if any(each.offset in span for span in spans):
            if each.opname.startswith(VARIABLE_LOADS):
                # From 3.13, one instruction may load two variables.
                names += ([name] for name in (each.argval if isinstance(each.argval, tuple) else [each.argval]))
            elif each.opname in ATTRIBUTE_LOADS and names:
                names[-1].append(each.argval)
    return names


def extension_on(frame: FrameType, line: int) -> str | None:
    """The file of an extension module whose function, class or instance the line names. CPython's own come last."""
    files = extensions_on(frame, line)
    return min(files, key=lambda file: module_of_extension(file) in sys.stdlib_module_names, default=None)


def extensions_on(frame: FrameType, line: int) -> list[str]:
    return list(filter(None, map(_extension_of, named_on(frame, line))))


def module_of_extension(file: str) -> str:
    return next((name for name, each in _extension_modules().items() if each == file), file)


def _extension_of(obj: object) -> str | None:
    modules = _extension_modules()
    if type(obj).__name__ == CYTHON_FUNCTION:
        return modules.get(obj.__module__)
    if type(obj) is BuiltinFunctionType:
        addresses = [c_function("PyCFunction_GetFunction", ctypes.c_void_p, ctypes.py_object)(obj)]
    else:
        slot_of = c_function("PyType_GetSlot", ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
        classes = inspect.getmro(obj if issubclass(type(obj), type) else type(obj))  # type: ignore[arg-type]
        addresses = [slot_of(each, slot) for each in classes for slot in SLOTS]
    return next((file for file in map(_file_at, addresses) if file in modules.values()), None)


@cache
def _file_at(address: int | None) -> str | None:
    info = _SymbolInfo()
    is_found = c_function("dladdr", ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(address, ctypes.addressof(info))
    return str(info.file.decode(errors="replace")) if is_found else None


def _extension_modules() -> dict[str, str]:
    """Their files, by their names."""
    return _extensions_among(len(sys.modules))


@lru_cache(maxsize=1)
def _extensions_among(module_count: int) -> dict[str, str]:
    files = {name: inspect.getattr_static(module, "__file__", None) for name, module in sys.modules.copy().items()}
    return {
        name: file for name, file in files.items() if type(file) is str and file.endswith(tuple(EXTENSION_SUFFIXES))
    }
