"""Finds the CPython in a process, and confirms that it is laid out as leakhunt expects. Only reads."""

import os
import re
from dataclasses import dataclass

from leakhunt.capture.cpython.elf import Image, load_image
from leakhunt.capture.cpython.layouts import ABSENT, Layout, layout_for, supported_range
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.procfs import Memory
from leakhunt.errors import LeakhuntError, NotPython, NotStarted

LIBC = re.compile(r"libc\.so|libc-\d|libpthread|ld-musl|libc\.musl")
# What Py_GetVersion() leaves in its static buffer at start-up.
VERSION_BANNER = re.compile(rb"(\d)\.(\d+)\.(\d+)(a|b|rc)?\d*\+? (?:\(|\||free|exp)")
ONLY_IN_FREE_THREADED, ONLY_IN_DEBUG = "_Py_DecRefShared", "_Py_NegativeRefcount"
SIZES_OF_TYPES = {
    "PyType_Type": "sizeof_heap_type",
    "PyDict_Type": "sizeof_dict",
    "PyCode_Type": "sizeof_code",
    "PyFunction_Type": "sizeof_function",
}


@dataclass(frozen=True)
class Interpreter:
    pid: int
    version: str
    layout: Layout
    python: Image
    libc: list[Image]
    executable: Image | None
    memory: Memory

    def find(self, name: str) -> int:
        """As the loader would: the executable may have its own copy of a library's variable."""
        for image in (self.executable, self.python, *self.libc):
            if image and (address := image.find(name)):
                return address
        raise LeakhuntError(
            f"Process {self.pid} does not export {name}.", "leakhunt needs a CPython that can load C extensions."
        )

    def find_in_libc(self, code: re.Pattern[bytes]) -> list[int]:
        """The addresses of some instructions."""
        spans = [(image, span) for image in self.libc for span in image.code]
        return [span.start + found.start() for image, span in spans for found in code.finditer(image.read(span))]

    @property
    def is_free_threaded(self) -> bool:
        return bool(self.layout["is_free_threaded"])

    @property
    def state(self) -> int:
        """The address of the main interpreter's state."""
        return self.memory.word(self.find("_PyRuntime") + self.layout["runtime_main"])


def find_interpreter(pid: int, memory: Memory) -> Interpreter:
    mappings, executable = procfs.mappings(pid), os.readlink(f"/proc/{pid}/exe")
    try:
        interpreter = identify_interpreter(pid, memory, mappings, executable)
        validate(interpreter)
    except (OSError, LeakhuntError) as error:
        # A library cannot be read while the loader is mapping it, nor can anything once the process has called exec.
        if isinstance(error, OSError) or memory.is_gone():
            raise not_started(pid) from error
        raise
    return interpreter


def identify_interpreter(pid: int, memory: Memory, mappings: list[procfs.Mapping], executable_path: str) -> Interpreter:
    has_code = {mapping.path for mapping in mappings if "x" in mapping.permissions}
    images: dict[str, Image] = {}
    for mapping in mappings:
        name = os.path.basename(mapping.path)
        wanted = mapping.path == executable_path or name.startswith("libpython") or LIBC.match(name)
        if wanted and mapping.offset == 0 and mapping.path in has_code - images.keys():
            images.update({mapping.path: image} if (image := load_image(memory, mapping)) else {})
    python = next((image for image in images.values() if image.find("Py_GetVersion")), None)
    if not python:
        raise NotPython(f"Process {pid} is not CPython.", "`leakhunt ps` lists the processes that are.")
    version, layout = _identify(pid, python, memory)
    libc = [image for path, image in images.items() if LIBC.match(os.path.basename(path))]
    return Interpreter(pid, version, layout, python, libc, images.get(executable_path), memory)


def not_started(pid: int) -> NotStarted:
    return NotStarted(f"Python is starting or stopping in process {pid}.", "Try again when it is running.")


def _identify(pid: int, python: Image, memory: Memory) -> tuple[str, Layout]:
    if address := python.find("Py_Version"):
        level, patch, minor, major = memory.read(address, 4)
        is_preview = level < 0xC0
    elif banner := VERSION_BANNER.search(b"".join(map(python.read, python.data))):
        major, minor, patch = map(int, banner.groups()[:3])
        is_preview = banner[4] in (b"a", b"b")
    else:
        raise not_started(pid)
    version = f"{major}.{minor}.{patch}"
    remedy = (
        f"leakhunt attaches to the default builds of CPython {supported_range()},"
        f" and to free-threaded {supported_range(is_free_threaded=True)}."
    )
    if build := "debug" if python.find(ONLY_IN_DEBUG) else "preview" if is_preview else None:
        raise LeakhuntError(f"Process {pid} runs a {build} build of CPython {version}.", remedy)
    is_free_threaded = bool(python.find(ONLY_IN_FREE_THREADED))
    if not (layout := layout_for((major, minor, patch), is_free_threaded=is_free_threaded)):
        kind = "a free-threaded build of CPython" if is_free_threaded else "CPython"
        raise LeakhuntError(f"Process {pid} runs {kind} {version}.", remedy)
    return version, layout


def validate(interpreter: Interpreter, *, has_gaps: bool = False) -> None:
    """With `has_gaps`, as in a core that was cut short, the objects that the state points to may be missing."""
    pid, layout, word = interpreter.pid, interpreter.layout, interpreter.memory.word
    try:
        state = interpreter.state
        if (
            not state
            or not word(state + layout["interpreter_modules"])
            or not word(state + layout["interpreter_sysdict"])
        ):
            raise not_started(pid)
        matches = _layout_matches(interpreter, state, has_gaps)
    except OSError:
        matches = False
    if not matches:
        raise LeakhuntError(
            f"CPython {interpreter.version} in process {pid} is not laid out as its release's headers say.",
            "It may be patched, or newer than this leakhunt. Upgrade leakhunt.",
        )
    if word(interpreter.find("_PyRuntime") + layout["runtime_interpreters"]) != state:
        raise LeakhuntError(f"Process {pid} has subinterpreters.", "leakhunt cannot see into them yet.")


def _layout_matches(interpreter: Interpreter, state: int, has_gaps: bool) -> bool:
    """Looks only at what stays the same while the target runs."""
    layout, word, find = interpreter.layout, interpreter.memory.word, interpreter.find
    collector = state + layout["interpreter_gc"]
    typed = [
        (state + layout["interpreter_modules"], "PyDict_Type"),
        (state + layout["interpreter_sysdict"], "PyDict_Type"),
        (collector + layout["gc_garbage"], "PyList_Type"),
        (collector + layout["gc_callbacks"], "PyList_Type"),
        *(
            (state + layout[name], kind)
            for name, kind in (("interpreter_interned", "PyDict_Type"), ("atexit_list", "PyList_Type"))
            if layout[name] != ABSENT
        ),
    ]
    if has_gaps:
        typed = [(field, kind) for field, kind in typed if interpreter.memory.read_up_to(word(field), 1)]
    return (
        all(word(find(name) + layout["type_basicsize"]) == layout[size] for name, size in SIZES_OF_TYPES.items())
        and all(not word(field) or word(word(field) + layout["object_type"]) == find(kind) for field, kind in typed)
        and interpreter.memory.unpack("<i", collector + layout["gc_enabled"])[0] in (0, 1)
        # The state ends in a thread's, heaps and all, and a free-threaded build notes the size of the whole.
        and (
            not interpreter.is_free_threaded
            or word(find("_PyRuntime") + layout["runtime_interpreter_size"]) == layout["sizeof_interpreter"]
        )
    )
