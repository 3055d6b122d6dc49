"""leakhunt builds with clang as it does with gcc."""

import os
import shutil
import subprocess
import sys

from attaching import CONTROLLED, METHODS, assert_carries_on
from harness import PROJECT
from other_tools import program


def test_package_built_with_clang_reads_a_process_and_checks_the_model(start, tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    built = shutil.ignore_patterns(".*", "*.so", "*.bin", "*.egg-info", "build", "tests", "__pycache__")
    shutil.copytree(PROJECT, source, ignore=built)
    environment = os.environ | {"CC": program("clang"), "LEAKHUNT_WERROR": "1", "PYTHONPATH": str(installed)}
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", installed, source]
    subprocess.run(install, check=True, env=environment)
    assert b"clang" in next(installed.glob("leakhunt/**/_kernels*.so")).read_bytes()
    target = start(sys.executable, CONTROLLED)
    for method in METHODS:
        verify = [sys.executable, "-m", "leakhunt", "verify", "--method", method, str(target.pid)]
        subprocess.run(verify, check=True, cwd=installed)
    assert_carries_on(target)
