"""Names the installed packages whose code makes or keeps a leak, and has the advice name the one at fault."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from leakhunt.diagnose.blame.stack_lines import StackLines, native_end
from leakhunt.diagnose.blame.suspects import items_of, way_to
from leakhunt.diagnose.finding import Advice, Finding, Package, Stack
from leakhunt.heap import roots
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.packages import dotted_name
from leakhunt.heap.labels import Kind
from leakhunt.heap.modules import split_installed
from leakhunt.heap.snapshot import Array, Place
from leakhunt.heap.stacks import Act, Frame

PACKAGES_SHOWN = 4
# The kinds of finding that C code is to blame for.
OF_C_CODE = ("refcount", "native", "uncollectable")
# A type or a function is a leak's own if it comes at least this often beside its commonest one.
COMMON = 0.01
SAMPLE_SIZE = 300
# Any shared library but those that every call passes through.
NATIVE_LIBRARY = re.compile(r"/(?!lib(c|ffi|gcc_s|stdc\+\+)[.-])[^/]*\.so(\.\d+)*$")
STANDARD_EXTENSIONS = "/lib-dynload/"
# A callback is often a lambda that calls a method, which calls a constructor.
CALLBACK_DEPTH = 3
# These call nearly every coroutine. "loop" is uvloop's.
EVENT_LOOPS = ("_asyncio", "loop", "_greenlet")
# These only pass a call on to the function that the program has named.
FOREIGN_CALLERS = ("_ctypes", "_cffi_backend")
CFFI_WRAPPER = "_cffi_f_"


def with_packages(heap: Heap, finding: Finding) -> Finding:
    owners = _Owners(heap)
    files = list(dict.fromkeys(_files_involved(heap, finding)))
    extensions = sorted(filter(None, map(owners.extension, files)), key=lambda each: each.name.startswith("lib"))
    packages = list(filter(None, map(owners.installed, files))) or (extensions if finding.kind in OF_C_CODE else [])
    finding = replace(finding, packages=list(dict.fromkeys(packages))[:PACKAGES_SHOWN])
    is_ownerless = finding.kind in OF_C_CODE and not finding.path
    return replace(finding, advice=_for_ownerless(owners, finding) or finding.advice) if is_ownerless else finding


def _files_involved(heap: Heap, finding: Finding) -> Iterator[str]:
    """The most responsible first: the C code that was caught, the holder's, the stacks', and the items'."""
    lines, snapshot = StackLines(heap), heap.snapshot
    frames = [frame for stack in finding.stacks for frame in lines.called_by_user(stack.frames) if frame.line]
    if finding.kind in OF_C_CODE:
        if frames and _is_foreign_call(finding.stacks[0]):
            yield frames[0].filename
        yield from (frame.filename for stack in finding.stacks for frame in native_end(stack.frames))
        yield from (caller.filename for caller in [_calling_back(finding)] if caller)
    files = {snapshot.text(name): snapshot.text(file) or "" for _, name, file in snapshot.modules.tolist()}

    def file_of(obj: int) -> str:
        if code := snapshot.code(obj):
            return code.filename
        name = dotted_name(heap.paths, obj)
        while name and name not in files:
            name = name.rpartition(".")[0]
        return files.get(name, "")

    yield files.get(finding.library or "", "")
    for obj in reversed(way_to(heap, finding)):
        kind, _, name = snapshot.label(heap.paths.parent_edge[obj])
        if kind == Kind.STATIC and name:  # "library: symbol"
            library = name.partition(":")[0]
            yield from (file for file in files.values() if posixpath.basename(file).startswith(library))
        if lines.is_users(Frame(file := file_of(obj), 1, None)) and file:
            break  # what is further up only holds the user's object
        yield file
    yield from (frame.filename for frame in frames)
    yield from _files_of_members(heap, finding, file_of)


def _files_of_members(heap: Heap, finding: Finding, file_of: Callable[[int], str]) -> Iterator[str]:
    """Those of its common types, the hidden part of a cycle first, and then those of its common functions."""
    if finding.members is None:
        return
    snapshot = heap.snapshot
    # What a lost object refers to had no part in losing it.
    members = items_of(heap, finding) if finding.kind == "refcount" else finding.members
    if finding.kind == "retained":
        members = _without_pointees(heap, members)
    members = members[snapshot.is_object[members]]
    examples, counts = snapshot.one_of_each_type(members), np.bincount(snapshot.type[members])
    least = COMMON * counts.max(initial=0)
    common = examples[counts[snapshot.type[examples]] >= least]
    is_python_class = snapshot.types["is_python_class"][snapshot.type[common]]
    yield from map(file_of, common[np.argsort(is_python_class, kind="stable")].tolist())
    functions = members[snapshot.are_of_types(members, "function")]
    step = 1 + len(functions) // SAMPLE_SIZE
    sampled = Counter(map(file_of, functions[::step].tolist()))
    yield from (file for file, count in sampled.most_common() if count * step >= least)


def _without_pointees(heap: Heap, members: Array) -> Array:
    """Leaves out all that hangs from the native blocks of Python members. Stale words there lead to any library."""
    snapshot, paths = heap.snapshot, heap.paths
    blocks = members[snapshot.place[members] == Place.NATIVE]
    owners = paths.parent[blocks]
    if not len(blocks := blocks[snapshot.is_object[owners] & np.isin(owners, members)]):
        return members
    is_owned_block = np.zeros(len(snapshot), bool)
    is_owned_block[blocks] = True
    return np.asarray(members[kernels.inherit(paths.order, paths.parent, is_owned_block)[members] == 0])


class _Owners:
    def __init__(self, heap: Heap) -> None:
        snapshot, self._modules = heap.snapshot, heap.paths.modules
        self._python = f"of {snapshot.process.interpreter}"
        rows = [[snapshot.text(number) or "" for number in row] for row in snapshot.packages.tolist()]
        self._by_path = {path: Package(name, version) for path, name, version in rows}

    def installed(self, file: str) -> Package | None:
        """One that its installer left no record of goes by its folder's name."""
        if not (parts := split_installed(file)) or self._modules.is_user_file(file):
            return None
        path = file.removesuffix(".py")
        while len(path) > len(parts[0]) and path not in self._by_path:
            path = path.rpartition("/")[0]
        return self._by_path.get(path) or Package(re.split(r"[/.]", parts[1])[0], None)

    def extension(self, file: str) -> Package | None:
        """An extension module or a C library that belongs to no installed package."""
        return Package(_module_name(file), None) if NATIVE_LIBRARY.search(file) else None

    def of_native(self, frame: Frame) -> str:
        name = _module_name(frame.filename)
        is_pythons = STANDARD_EXTENSIONS in frame.filename
        return str(self.installed(frame.filename) or (f"the {name} module {self._python}" if is_pythons else name))


def _module_name(file: str) -> str:
    return posixpath.basename(file).partition(".")[0]


def _for_ownerless(owners: _Owners, finding: Finding) -> Advice | None:
    """For lost references and lost blocks, if a watchpoint has caught the C code at it."""
    stack = next((each for each in finding.stacks if native_end(each.frames)), None)
    if finding.identity == roots.INTERNED_STRINGS:
        return None
    things = "these blocks" if finding.kind == "native" else f"these {finding.identity} objects"
    if not stack:
        if not (caller := _calling_back(finding)):
            return None
        cause = f"C code in {owners.of_native(caller)} calls the Python code that makes {things}, and no owner is left"
        return Advice(f"{cause} to release them. It may be losing what that returns.", _fix(owners, finding, caller))
    entered = native_end(stack.frames)[-1]
    if _is_foreign_call(stack):
        return _for_foreign_call(owners, finding, stack, things)
    culprit = owners.of_native(entered)
    if finding.kind == "native":
        cause = f"C code in {culprit}, or a library that it calls, allocates {things}, and nothing frees them."
    elif stack.act == Act.COUNTED:
        cause = f"C code in {culprit} takes a reference to {things}, and no owner is left to give it back."
    else:
        cause = f"C code in {culprit} makes {things}, and no owner is left to release them."
    return Advice(cause, _fix(owners, finding, entered))


def _is_foreign_call(stack: Stack) -> bool:
    return any(
        _module_name(frame.filename).startswith(FOREIGN_CALLERS) or (frame.function or "").startswith(CFFI_WRAPPER)
        for frame in native_end(stack.frames)[-1:]
    )


def _calling_back(finding: Finding) -> Frame | None:
    """For lost references that no extension was seen to take: the one that called the function which made them."""
    if finding.kind != "refcount" or not finding.stacks or finding.stacks[0].act != Act.MADE:
        return None
    frames = finding.stacks[0].frames[: CALLBACK_DEPTH + 1]
    caller = next((frame for frame in frames if frame.is_native), None)
    return caller if caller and frames[0].line and _module_name(caller.filename) not in EVENT_LOOPS else None


def _fix(owners: _Owners, finding: Finding, culprit: Frame) -> str:
    package = owners.installed(culprit.filename)
    if package or STANDARD_EXTENSIONS in culprit.filename:
        upgrade = f"Upgrade {package.name if package else 'CPython'}, or avoid this call."
        return f"{upgrade} If the latest release leaks too, report it with this stack."
    missing = "free()" if finding.kind == "native" else "Py_DECREF"
    return f"Add the missing {missing} to {owners.of_native(culprit)}, or avoid this call."


def _for_foreign_call(owners: _Owners, finding: Finding, stack: Stack, things: str) -> Advice:
    """With ctypes or cffi it is the Python code that has to give things back."""
    caller = next((frame for frame in stack.frames if frame.line), None)
    package = owners.installed(caller.filename) if caller else None
    deed = "allocates" if finding.kind == "native" else "takes a reference to" if stack.act == Act.COUNTED else "makes"
    undoes = "frees" if finding.kind == "native" else "releases"
    call = f"calls a C function, through ctypes or cffi, that {deed} {things}. Nothing {undoes} them."
    if caller and package:
        return Advice(f"{package} {call}", _fix(owners, finding, caller))
    return Advice(f"This code {call}", f"After that call, make the one that {undoes} them.")
