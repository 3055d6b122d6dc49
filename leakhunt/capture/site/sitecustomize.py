"""Makes an interpreter listen for leakhunt, though it may not have leakhunt installed. It may be as old as 3.9."""

import os
import sys
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import ModuleType

HERE = os.path.dirname(__file__)


def start_listening() -> None:
    listener = sys.modules["leakhunt_listener"] = ModuleType("leakhunt_listener")
    path = os.path.normpath(os.path.join(HERE, "..", "..", "listener.py"))
    SourceFileLoader(listener.__name__, path).exec_module(listener)
    listener.listen()


def run_the_real_one() -> None:
    """PYTHONPATH is left as it is, so that the program's Python children listen too."""
    sys.path.remove(HERE)
    ours = sys.modules.pop(__name__)
    with suppress(ModuleNotFoundError):
        __import__(__name__)
    sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    try:
        start_listening()
    finally:
        run_the_real_one()
