"""Holds instances of every C type of the standard library that can be had cheaply, initialised or not."""

import contextlib
import importlib
import io
import pathlib
import sys
import sysconfig
import warnings

from answering import answer

warnings.simplefilter("ignore")
LEFT_OUT = ("_test", "xx", "_xx", "_tkinter", "_curses", "readline", "_interp", "_ctypes_test", "_remote")
extensions = pathlib.Path(sysconfig.__file__.partition("sysconfig")[0], "lib-dynload").glob("*.so")
kept = []
for name in sorted({*sys.builtin_module_names, *(path.name.partition(".")[0] for path in extensions)}):
    with contextlib.suppress(ImportError):
        module = None if name.startswith(LEFT_OUT) else importlib.import_module(name)
        for kind in [each for each in getattr(module, "__dict__", {}).values() if isinstance(each, type)]:
            for arguments in ((), (io.BytesIO(b"text"),), ("b",), (b"bytes",), ([1, 2],)):
                with contextlib.suppress(Exception):
                    # A name would be a file to open, or to make.
                    is_file = kind.__name__ in ("FileIO", "Connection") and arguments
                    kept.append(None if is_file else kind(*arguments))
            with contextlib.suppress(Exception):
                kept.append(kind.__new__(kind))
answer({}, greeting=[id(each) for each in kept])
