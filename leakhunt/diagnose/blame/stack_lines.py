"""Picks from a measured stack the line to blame, and the few frames inside that call which are worth showing."""

import posixpath
from functools import cache
from itertools import groupby, takewhile

from leakhunt.diagnose.finding import Source
from leakhunt.heap.modules import Modules
from leakhunt.heap.stacks import Frame

# The line that started an event loop or a server is in every stack, and leads to no one leak. These are the files and
# functions that such a line calls, or that call its work.
DISPATCHERS = {
    *(("runners.py", "run"), ("base_events.py", "run_forever"), ("base_events.py", "run_until_complete")),
    *(("socketserver.py", "serve_forever"), ("_run.py", "run"), ("__init__.py", "mainloop")),
}
# These names stand for code that a person typed. Any other in angle brackets was generated, as a dataclass's is.
TYPED = ("<stdin>", "<python-input", "<ipython-input")
# Of the libraries that a call passes through, the first and the last ones are shown.
LAST_SHOWN = 2


class StackLines:
    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self.blamed = cache(self._blamed)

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
        return list(takewhile(lambda frame: self.is_users(frame) or not _dispatches(frame), stack))

    def called_by_user(self, stack: tuple[Frame, ...]) -> list[Frame]:
        """The frames inside the user's innermost call, innermost first."""
        return list(takewhile(lambda frame: not self.is_users(frame), self.in_this_job(stack)))

    def inside(self, stack: tuple[Frame, ...]) -> tuple[Frame, ...]:
        """Outermost first: the innermost line of each package, and then the native functions."""
        frames = self.called_by_user(stack)
        python = [each._replace(filename=self._modules.short_name(each.filename)) for each in frames if each.line]
        python = [each for each in python if not each.filename.startswith("<")]
        python = [next(run) for _, run in groupby(python, lambda frame: frame.filename.partition("/")[0])][::-1]
        return (*python[:-LAST_SHOWN][:1], *python[-LAST_SHOWN:], *_native(frames))


def _dispatches(frame: Frame) -> bool:
    return (posixpath.basename(frame.filename), (frame.function or "").rpartition(".")[2]) in DISPATCHERS


def _native(frames: list[Frame]) -> list[Frame]:
    """For each library, the outermost function with a name: the one that its caller knows."""
    native = [each._replace(filename=posixpath.basename(each.filename)) for each in reversed(frames) if each.is_native]
    runs = [list(run) for _, run in groupby(native, lambda frame: frame.filename)]
    shown = [next((each for each in run if each.function), run[0]) for run in runs]
    return shown[:-LAST_SHOWN][:1] + shown[-LAST_SHOWN:]
