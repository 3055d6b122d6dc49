"""Prepares an interpreter that `leakhunt run` starts. It may not have leakhunt installed, and may be as old as 3.9."""

import io
import os
import sys
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import ModuleType

HERE = os.path.dirname(__file__)


def flush_each_write(stream: object) -> None:
    """What is still buffered would be lost when the program is stopped.

    PYTHONUNBUFFERED is no way to do this: without the buffer, CPython drops the rest of a write that is interrupted.
    """
    if not (isinstance(stream, io.TextIOWrapper) and isinstance(stream.buffer, io.BufferedWriter)):
        return
    write, flush = stream.buffer.write, stream.buffer.flush

    def write_and_flush(data: bytes) -> int:
        count = write(data)
        flush()
        return count

    vars(stream.buffer)["write"] = write_and_flush
    stream.reconfigure(write_through=True)


def start_listening() -> None:
    listener = sys.modules["leakhunt_listener"] = ModuleType("leakhunt_listener")
    path = os.path.normpath(os.path.join(HERE, "..", "..", "..", "listener.py"))
    SourceFileLoader(listener.__name__, path).exec_module(listener)
    listener.listen()


def run_the_real_one() -> None:
    """PYTHONPATH is left as it is, so that the program's Python children are prepared too."""
    sys.path.remove(HERE)
    ours = sys.modules.pop(__name__)
    with suppress(ModuleNotFoundError):
        __import__(__name__)
    sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    try:
        flush_each_write(sys.stdout)
        flush_each_write(sys.stderr)
        if os.environ.get("LEAKHUNT_LISTEN"):
            start_listening()
    finally:
        run_the_real_one()
