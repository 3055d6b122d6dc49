"""Which extension a lost block is put down to."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

EXTENSION = """
#include <Python.h>
static void *volatile block;
static PyObject *lose(PyObject *module, PyObject *size) {
    if (PyLong_AsLong(size)) block = malloc(PyLong_AsLong(size));
    Py_RETURN_NONE;
}
static PyMethodDef methods[] = {{"lose", lose, METH_O}, {0}};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "NAME", 0, -1, methods};
PyMODINIT_FUNC PyInit_NAME(void) { return PyModule_Create(&definition); }
"""


@pytest.fixture(scope="module")
def culprits(tmp_path_factory):
    folder, headers = tmp_path_factory.mktemp("extensions"), Path(sysconfig.get_path("include"))
    if not ((headers / "Python.h").exists() or os.environ.get("LEAKHUNT_TEST_ALL")):
        pytest.skip(f"{sys.executable} has no C headers")
    for name in ("first", "second"):
        command = ["cc", "-shared", "-fPIC", f"-I{headers}", "-xc", "-", "-o", folder / f"{name}.so"]
        subprocess.run(command, input=EXTENSION.replace("NAME", name), text=True, check=True)
    command = [sys.executable, Path(__file__).with_name("losing.py")]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(folder)}))


def test_a_small_loss_is_not_put_down_to_the_extension_of_a_large_one(culprits):
    assert culprits["small beside large"] == ["first", "second"]


def test_a_line_that_names_two_extensions_goes_by_both(culprits):
    assert culprits["on one line"] == ["first or second"]


def test_what_a_mock_keeps_is_not_taken_for_the_loss(culprits):
    assert culprits["beside a mock"] == ["first"]
