"""Finds the interpreters that the tests attach to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

SUPPORTED = [f"3.{minor}" for minor in range(9, 16)]
SUPPORTED_FREE_THREADED = ["3.14t"]


def version_of(python):
    done = subprocess.run([python, "-c", "import platform; print(platform.python_version())"], capture_output=True)
    return done.stdout.decode().strip() if done.returncode == 0 else None


def find(variable, defaults):
    """Maps a test id to an interpreter. Each one that the variable lists must work; without it, PATH is searched."""
    listed = os.environ.get(variable, "").split()
    found = {}
    for python in listed or filter(None, map(shutil.which, defaults)):
        version = version_of(python)
        if version:
            found.setdefault(f"{version}-system" if Path(python).parent == Path("/usr/bin") else version, python)
        elif listed:
            raise RuntimeError(f"{python}, listed in {variable}, does not run")
    return found


INTERPRETERS = find("LEAKHUNT_TEST_PYTHONS", [sys.executable, *(f"python{version}" for version in SUPPORTED)])
FREE_THREADED = {
    f"{version}t": python
    for version, python in find(
        "LEAKHUNT_TEST_FREE_THREADED", [f"python{version}" for version in SUPPORTED_FREE_THREADED]
    ).items()
}
# The last of each minor release and kind of build, for large tests in which neither the build nor the patch matters.
_LAST = {(name.split(".")[1], name in FREE_THREADED): name for name in INTERPRETERS | FREE_THREADED}
ONE_OF_EACH = {name: (INTERPRETERS | FREE_THREADED)[name] for name in _LAST.values()}
