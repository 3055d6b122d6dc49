"""Becomes the `sitecustomize` of the program that `leakhunt tune` starts, and records it or tries a setting on it.

It runs in the program's own interpreter, 3.9 or later, and imports little, so as to leave the program's imports to it.
Its orders, and the notes that it writes, are files beside it.
"""

from __future__ import annotations

import atexit
import gc
import marshal
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(__file__)
PID = os.getpid()


def note(*words: object) -> None:
    """Opens the file each time, since the program may close any descriptor."""
    if os.getpid() == PID:
        file = os.open(os.path.join(HERE, "notes"), os.O_WRONLY | os.O_APPEND)
        os.write(file, " ".join(map(str, words)).encode() + b"\n")
        os.close(file)


def intercept_thresholds() -> None:
    """The program's own thresholds are noted and shown back to it, but do not take effect."""
    believed = list(gc.get_threshold())

    def set_threshold(*thresholds: int) -> None:
        believed[: len(thresholds)] = thresholds
        note("thresholds", *believed)

    gc.set_threshold, gc.get_threshold = set_threshold, lambda: tuple(believed)  # type: ignore[assignment,return-value]


def load_recorder(ctypes: Any, path: str) -> Any:
    library = ctypes.PyDLL(path)
    for function, result, parameters in (
        (library.recorder_callback, ctypes.py_object, ()),
        (library.recorder_start, ctypes.c_bool, (ctypes.c_char_p, ctypes.c_uint32, ctypes.c_char_p)),
        (library.recorder_note_freeze, None, ()),
        (library.recorder_stop, None, ()),
    ):
        function.restype, function.argtypes = result, parameters
    return library


def record(ctypes: Any, release: dict[str, Any], library_path: str, limit: int) -> None:
    ctypes.pythonapi.PyInterpreterState_Get.argtypes = ()
    ctypes.pythonapi.PyInterpreterState_Get.restype = ctypes.c_void_p
    state, defaults = ctypes.pythonapi.PyInterpreterState_Get(), gc.get_threshold()
    if defaults != tuple(ctypes.c_int.from_address(state + offset).value for offset in release["thresholds"]):
        refuse("layout")
    library = load_recorder(ctypes, library_path)
    real_freeze, note_freeze = gc.freeze, library.recorder_note_freeze

    def freeze() -> None:
        note_freeze()
        real_freeze()

    gc.freeze = freeze
    atexit.register(library.recorder_stop)
    note("thresholds", *defaults)
    intercept_thresholds()
    gc.collect()
    note("objects", len(gc.get_objects()))
    gc.callbacks.append(library.recorder_callback())
    path = os.fsencode(os.path.join(HERE, "trace"))
    if not library.recorder_start(path, limit, release["layout"]):
        refuse("space")


class CollectionTimer:
    """Notes each collection, and freezes after a given number of automatic ones."""

    def __init__(self, thresholds: tuple[int, int, int], freeze_after: int | None) -> None:
        self.until_freeze = freeze_after
        self.threshold, set_threshold = thresholds[0], gc.set_threshold
        self.began, self.is_automatic = 0.0, False
        intercept_thresholds()
        atexit.register(self.finish)
        gc.collect()
        set_threshold(*thresholds)
        gc.callbacks.append(self.on_collection)
        if freeze_after == 0:
            gc.freeze()

    def on_collection(self, phase: str, info: dict[str, int]) -> None:
        if phase == "start":
            self.is_automatic = gc.isenabled() and 0 < self.threshold < gc.get_count()[0]
            self.began = time.thread_time()
        elif self.is_automatic:
            seconds = time.thread_time() - self.began
            note("collection", info["generation"], seconds)
            if self.until_freeze:
                self.until_freeze -= 1
                if not self.until_freeze:
                    gc.freeze()

    def finish(self) -> None:
        self.threshold = 0


def refuse(reason: str) -> None:
    """Ends the program before it has begun, since running it would tell nothing."""
    note("refused", reason)
    os._exit(1)


def step_aside() -> None:
    """Leaves the path as it would have been, for this process and its children, and runs the real sitecustomize."""
    sys.path.remove(HERE)
    if others := [entry for entry in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if entry != HERE]:
        os.environ["PYTHONPATH"] = os.pathsep.join(others)
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


def main() -> None:
    step_aside()
    try:
        os.close(os.open(os.path.join(HERE, "notes"), os.O_CREAT | os.O_EXCL, 0o600))
    except OSError:
        return  # a shell script has started another Python before this one
    with open(os.path.join(HERE, "orders"), "rb") as file:
        orders = marshal.load(file)
    note("version", *sys.version_info[:3])
    release = orders.pop("releases").get(sys.version_info[:3])
    if not release or sys.implementation.name != "cpython" or sys.abiflags:
        refuse("release")
    try:
        import ctypes  # in a timed run too, which must start from the same heap
    except ImportError:
        refuse("ctypes")
    if "setting" in orders:
        CollectionTimer(*orders["setting"])
    else:
        record(ctypes, release, *orders["record"])


if __name__ == "sitecustomize":
    main()
