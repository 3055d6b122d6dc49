"""Each processor's module gives what the rest of leakhunt uses, whichever processor the tests run on."""

import json
import re
import struct
import subprocess
from pathlib import Path

import pytest
from other_tools import program

from leakhunt import capture
from leakhunt.capture.arch import PROCESSORS, aarch64, processor, x86_64

CAPTURE = Path(capture.__file__).parent
each_processor = pytest.mark.parametrize("module", PROCESSORS, ids=lambda module: module.MACHINE)
NOTHING, CALL = 0xD503201F, aarch64.SYSTEM_CALL_INSTRUCTION


def used(pattern):
    """By all code but that which borrows a thread."""
    sources = [path.read_text() for path in CAPTURE.rglob("*.py") if path.parent.name != "arch"]
    return {name for source in sources if "x86_64.SYSTEM_CALLS" not in source for name in re.findall(pattern, source)}


@each_processor
def test_a_processor_has_each_name_that_is_used(module):
    assert len(names := used(r"\bprocessor\.(\w+)")) > 20
    assert {name for name in names if not hasattr(module, name)} == set()
    assert len(names := used(r"(?<![@\w])registers\.(\w+)")) > 10
    assert {name for name in names if not hasattr(module.Registers, name)} == set()


def test_the_numbers_of_system_calls_are_those_of_the_kernels_headers():
    macros = subprocess.check_output([program("cc"), "-dM", "-E", "-include", "asm/unistd.h", "-"], input="", text=True)
    defined = dict(re.findall(r"#define (__NR\w+) (\w+)", macros))
    ours = processor.SYSTEM_CALLS | processor.WATCHER_CALLS
    assert ours == {name: int(defined.get(value := defined[f"__NR_{name}"], value)) for name in ours}


def test_the_layouts_of_both_processors_have_the_same_fields_and_change_at_the_same_releases():
    first, second = (json.loads((CAPTURE / f"cpython/layouts_{each.MACHINE}.json").read_text()) for each in PROCESSORS)
    assert list(first["3.9.0"]) == list(second["3.9.0"])
    assert [release for release in first if first[release]] == [release for release in second if second[release]]


class Stopped:
    """A thread of aarch64 between two instructions."""

    def __init__(self, last, following, call, x0):
        self._code, self._general = following << 32 | last, struct.pack("<q56xq", x0, aarch64.SYSTEM_CALLS[call])

    def register_set(self, note, size):
        return self._general.ljust(size, b"\0")[:size]

    def peek(self, address):
        return self._code


@pytest.mark.parametrize(
    ("thread", "waits_in"),
    [
        (Stopped(NOTHING, CALL, "read", 0), "read"),  # it will be made again
        (Stopped(CALL, NOTHING, "rt_sigtimedwait", -4), "rt_sigtimedwait"),
        (Stopped(CALL, NOTHING, "read", 5), None),
        (Stopped(NOTHING, NOTHING, "read", -4), None),
        (Stopped(NOTHING, CALL, "mremap", 0), None),
    ],
)
def test_on_aarch64_the_code_tells_whether_a_thread_waits(thread, waits_in):
    assert aarch64.Registers.of(thread).waits_in == aarch64.SYSTEM_CALLS.get(waits_in)


@pytest.mark.parametrize(
    ("code", "offset"),
    [
        ("40d03bd5 00001dd1 c0035fd6", 0x740),  # mrs x0, tpidr_el0; sub x0, x0, #0x740; ret
        ("5f2403d5 40d03bd5 00c01bd1 c0035fd6", 0x6F0),  # the same after `bti c`
        ("ff4300d1 40d03bd5 00001dd1 c0035fd6", None),  # it also subtracts from the stack pointer
        ("", None),
    ],
)
def test_the_offset_of_a_thread_pointer_is_read_from_the_c_library_and_never_guessed(code, offset):
    assert aarch64.thread_pointer_offset(lambda _: bytes.fromhex(code)) == offset
    assert x86_64.thread_pointer_offset(lambda _: bytes.fromhex(code)) == 0


@pytest.mark.skipif(processor is not x86_64, reason="the assembler is this machine's own")
@pytest.mark.parametrize(
    ("instruction", "is_masked"),
    [(f"vmovdqu8 %{size}mm16, (%rax){mask}", bool(mask)) for size in "xyz" for mask in ("{%k1}", "")],
)
def test_a_masked_store_is_told_from_a_plain_one(tmp_path, instruction, is_masked):
    subprocess.run([program("as"), "-o", "store.o"], input=instruction + "\n", text=True, cwd=tmp_path, check=True)
    subprocess.run([program("objcopy"), "-O", "binary", "-j", ".text", "store.o", "store"], cwd=tmp_path, check=True)
    code = (tmp_path / "store").read_bytes()
    after = x86_64.Registers(rip=len(code))
    assert after.follows_masked_store(lambda address, size: code[address : address + size]) == is_masked
