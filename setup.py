"""Builds the C parts: the graph extension, the stub that walks a heap, and the program that a helper starts as."""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

WALKER = Path("leakhunt/capture/walker")
LOADER = Path("leakhunt/capture/copy/loader.c")
GRAPH = Path("leakhunt/heap/graph/c")
RECORDERS = Path("leakhunt/capture/recorders")
# For a cross-build, _PYTHON_HOST_PLATFORM sets these, and CC names the compiler.
SYSTEM, _, MACHINE = sysconfig.get_platform().partition("-")
PROCESSOR_FLAGS = {
    "x86_64": ["-fcf-protection=none", "-Wl,-z,max-page-size=4096"],
    # A kernel's pages may be this large. Atomics are inlined, since their other form is in a library.
    "aarch64": ["-mbranch-protection=none", "-Wl,-z,max-page-size=65536", "-mno-outline-atomics"],
}
# A 32-bit system on a 64-bit kernel has the same name for its platform.
CAN_CAPTURE = SYSTEM == "linux" and MACHINE in PROCESSOR_FLAGS and sys.maxsize > 2**32
COMPILER = shlex.split(os.environ.get("CC", "cc"))
WARNINGS = ["-Wall", "-Wextra", *(["-Werror"] if os.environ.get("LEAKHUNT_WERROR") else [])]
# The stub runs with no loader and no libc, at any address, so it takes none of the flags that Python was built with.
STUB_FLAGS = [
    *("-O2", "-std=gnu11", "-fPIE", "-ffreestanding", "-fno-strict-aliasing", "-fno-stack-protector"),
    *("-fsigned-char", "-fno-asynchronous-unwind-tables", "-U_FORTIFY_SOURCE", *PROCESSOR_FLAGS.get(MACHINE, [])),
    *("-nostdlib", "-static", f"-I{WALKER}", f"-I{WALKER.parent}"),
]
STUB_LAYOUT = ["-Wl,--build-id=none", f"-Wl,-T,{WALKER / 'in_target/stub.ld'}"]


class BuildWithStub(build_ext):
    def run(self) -> None:
        super().run()
        if CAN_CAPTURE:
            sources = sorted(WALKER.glob("*/*.c"))
            flatten(self.build_without_libc("leakhunt.capture.walker.stub", [*STUB_LAYOUT, *sources]))
            self.build_without_libc("leakhunt.capture.copy.loader", [LOADER])

    def build_without_libc(self, name: str, arguments: list[str | Path]) -> Path:
        output = Path(self.get_ext_fullpath(name)).with_name(f"{name.rpartition('.')[2]}.bin")
        output.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([*COMPILER, *STUB_FLAGS, *WARNINGS, *arguments, "-o", output], check=True)
        return output


def flatten(program: Path) -> None:
    """Leaves only the bytes that would be loaded. The linker for aarch64 cannot write them so itself."""
    objcopy = subprocess.check_output([*COMPILER, "-print-prog-name=objcopy"], text=True).strip()
    subprocess.run([objcopy, "--output-target=binary", program], check=True)


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        """The C parts use nothing of Python's. The tag of the stable ABI would shut out free-threaded builds."""
        return "py3", "none", super().get_tag()[2]


def library(name: str, sources: list[Path]) -> Extension:
    """A plain C library, loaded with ctypes or preloaded, so that it builds without Python's headers."""
    headers = [str(header) for header in sources[0].parent.glob("*.h")]
    flags = ["-O2", *WARNINGS]
    return Extension(name, sorted(map(str, sources)), depends=headers, extra_compile_args=flags, py_limited_api=True)


libraries = [library("leakhunt.heap.graph._kernels", list(GRAPH.glob("*.c")))]
if CAN_CAPTURE:
    libraries += [library(f"leakhunt.capture.recorders._{source.stem}", [source]) for source in RECORDERS.glob("*.c")]
    libraries.append(library("leakhunt.gate.measure._thread_cache", [Path("leakhunt/gate/measure/thread_cache.c")]))
setup(
    packages=[
        *find_packages(include=["leakhunt*"]),
        "leakhunt_plugins",
        *(f"leakhunt_plugins.{name}" for name in find_packages("plugins")),
    ],
    package_dir={"leakhunt": "leakhunt", "leakhunt_plugins": "plugins"},
    ext_modules=libraries,
    cmdclass={"build_ext": BuildWithStub, "bdist_wheel": WheelForAnyPython},
)
