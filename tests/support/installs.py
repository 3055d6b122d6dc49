"""Other releases of the packages that leakhunt works with, each in a folder for PYTHONPATH."""

import subprocess
import sys

from other_tools import missing


def install(folder, *requirements, python=sys.executable):
    command = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--target", folder, *requirements]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    if done.returncode:
        missing(f"pip cannot install {' '.join(requirements)}: {done.stderr[-300:]}")
    return folder
