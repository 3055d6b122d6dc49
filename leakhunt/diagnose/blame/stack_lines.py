"""Picks from a measured stack the line to blame, and the few frames inside that call which are worth showing."""

import posixpath
from functools import cache
from itertools import groupby, takewhile

from leakhunt.diagnose.blame.loaded_code import LoadedCode
from leakhunt.diagnose.finding import Source
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.stacks import Frame

# The line that started an event loop or a server is in every stack, and leads to no one leak. These are the files and
# functions that such a line calls, or that call its work.
DISPATCHERS = {
    *(("runners.py", "run"), ("base_events.py", "run_forever"), ("base_events.py", "run_until_complete")),
    *(("socketserver.py", "serve_forever"), ("_run.py", "run"), ("__init__.py", "mainloop")),
    ("base.py", "mainLoop"),
}
# A loop that is written in C, as uvloop's and Qt's are, has no frame. It is known by the method that the line calls.
LOOPS_IN_C = ("run_forever", "run_until_complete", "exec", "exec_")
# These names stand for code that a person typed. Any other in angle brackets was generated, as a dataclass's is.
TYPED = ("<stdin>", "<python-input", "<ipython-input")
# Of the libraries that a call passes through, the first and the last ones are shown.
LAST_SHOWN = 2
# That memory comes from one of these goes without saying.
ALLOCATORS = ("malloc", "calloc", "realloc", "memalign", "aligned_alloc", "_Znwm", "_Znam")


class StackLines:
    def __init__(self, heap: Heap) -> None:
        self._modules, self._loaded = heap.paths.modules, LoadedCode(heap)
        self.blamed, self._starts_a_loop = cache(self._blamed), cache(self._calls_a_loop)

    def is_users(self, place: Source | Frame | None) -> bool:
        modules = self._modules
        if not place or place.line is None or modules.is_launcher(place.filename):
            return False
        if place.filename.startswith("<"):
            return place.filename.startswith(TYPED) or (place.filename == "<string>" and not modules.main_file)
        return modules.is_user_file(place.filename)

    def _blamed(self, stack: tuple[Frame, ...]) -> Source | None:
        """The user's innermost line, or else the innermost of all."""
        frames = self.in_this_job(stack)
        frame = next(filter(self.is_users, frames), None) or next((each for each in frames if each.line), None)
        return Source(frame.filename, frame.line) if frame and frame.line else None

    def in_this_job(self, stack: tuple[Frame, ...]) -> list[Frame]:
        """The frames that are inside any event loop."""
        for depth, frame in enumerate(stack):
            is_loop = depth > 0 and self._starts_a_loop(frame) if self.is_users(frame) else _dispatches(frame)
            if is_loop:
                return list(stack[:depth])
        return list(stack)

    def _calls_a_loop(self, frame: Frame) -> bool:
        codes = self._loaded.codes_using(*LOOPS_IN_C) & self._loaded.codes_in({frame.filename})
        calls = [site.statement for site in self._loaded.sites(codes) if site.statement.line == frame.line]
        return any(each.called in LOOPS_IN_C and each.target.hops for each in calls)

    def called_by_user(self, stack: tuple[Frame, ...]) -> list[Frame]:
        """The frames inside the user's innermost call, innermost first."""
        return list(takewhile(lambda frame: not self.is_users(frame), self.in_this_job(stack)))

    def inside(self, stack: tuple[Frame, ...]) -> tuple[Frame, ...]:
        """Outermost first: the innermost line of each package, and then the native functions."""
        by_package: dict[str, Frame] = {}
        for frame in self.called_by_user(stack):
            if frame.line and not frame.filename.startswith("<"):
                short = self._modules.short_name(frame.filename)
                by_package.setdefault(short.partition("/")[0], frame._replace(filename=short))
        return (*_ends(list(by_package.values())[::-1]), *_ends(_by_library(native_end(stack)[::-1])))


def native_end(stack: tuple[Frame, ...]) -> list[Frame]:
    """The C code that the innermost Python frame has called, innermost first."""
    return list(takewhile(lambda frame: frame.is_native, stack))


def _dispatches(frame: Frame) -> bool:
    return (posixpath.basename(frame.filename), (frame.function or "").rpartition(".")[2]) in DISPATCHERS


def _by_library(native: list[Frame]) -> list[Frame]:
    """For each library, the outermost function with a name: the one that its caller knows."""
    runs = [list(run) for _, run in groupby(native, lambda frame: frame.filename)]
    shown = [next((each for each in run if each.function), run[0]) for run in runs]
    shown = [each for each in shown if not (each.function or "").endswith(ALLOCATORS)]
    return [each._replace(filename=posixpath.basename(each.filename)) for each in shown]


def _ends(frames: list[Frame]) -> list[Frame]:
    return frames[:-LAST_SHOWN][:1] + frames[-LAST_SHOWN:]
