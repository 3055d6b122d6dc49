"""Finds the interpreters that the tests attach to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

SUPPORTED = [f"3.{minor}" for minor in range(9, 16)]


def version_of(python):
    done = subprocess.run([python, "-c", "import platform; print(platform.python_version())"], capture_output=True)
    return done.stdout.decode().strip() if done.returncode == 0 else None


def find():
    """Maps a test id to an interpreter. Each one in LEAKHUNT_TEST_PYTHONS must work; without it, PATH is searched."""
    listed = os.environ.get("LEAKHUNT_TEST_PYTHONS", "").split()
    on_path = [shutil.which(f"python{version}") for version in SUPPORTED]
    found = {}
    for python in listed or [sys.executable, *filter(None, on_path)]:
        version = version_of(python)
        if version:
            found.setdefault(f"{version}-system" if Path(python).parent == Path("/usr/bin") else version, python)
        elif listed:
            raise RuntimeError(f"{python}, listed in LEAKHUNT_TEST_PYTHONS, does not run")
    return found


INTERPRETERS = find()
