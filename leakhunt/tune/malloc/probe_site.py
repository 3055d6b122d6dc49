"""Becomes the `sitecustomize` of every Python in the command, and notes whose malloc it has and how large it gets.

It runs in the program's own interpreter, 3.9 or later, and imports little, so as to add little to what it measures.
runs.py reads the notes, which are a file beside it.
"""

import atexit
import os
import sys

HERE = os.path.dirname(__file__)
TUNING_VARIABLES = ("MALLOC_", "GLIBC_TUNABLES")


def find_malloc() -> "str | None":
    """The name of the file that provides it."""
    try:
        import _ctypes

        # Not `malloc` itself: an executable that takes its address has a stub under that name.
        address = _ctypes.dlsym(_ctypes.dlopen(None), "malloc_usable_size")  # type: ignore[arg-type]
    except (ImportError, OSError):
        return None
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            end = int(line.split()[0].split(b"-")[1], 16)
            if address < end:
                return os.fsdecode(line.strip().rpartition(b"/")[2])
    return None


def take_notes() -> None:
    """Notes this process and each of its forks, as it starts and as it ends."""
    malloc, real_exit = find_malloc(), os._exit
    variables = {name: value for name, value in os.environ.items() if name.startswith(TUNING_VARIABLES)}

    def note(is_at_exit: bool) -> None:
        try:
            with open("/proc/self/status", "rb") as status:
                sizes = [int(line.split()[1]) * 1024 for line in status if line.startswith((b"VmHWM", b"VmRSS"))]
            with open(os.path.join(HERE, "notes"), "ab", 0) as notes:
                notes.write(ascii((os.getpid(), malloc, variables, *sizes, is_at_exit)).encode() + b"\n")
        except OSError:
            return  # a worker that has changed its user is read from outside

    def note_and_exit(status: int) -> None:
        note(True)
        real_exit(status)

    note(False)
    os.register_at_fork(after_in_child=lambda: note(False))
    atexit.register(note, True)
    os._exit = note_and_exit  # type: ignore[assignment]


def run_real_sitecustomize() -> None:
    sys.path.remove(HERE)
    probe = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, probe)


if __name__ == "sitecustomize":
    # What is still buffered would be lost when the program is stopped.
    if sys.stdout and os.path.exists(os.path.join(HERE, "is_stopped")):
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    take_notes()
    run_real_sitecustomize()
