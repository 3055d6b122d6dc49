"""Core files: whole, compressed, cut short, without their binaries, damaged and forged."""

import json
import os
import random
import shutil
import signal
import stat
import struct
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import pyzstd
from attaching import CONTROLLED, build_meddling, gcore, python_graph, wait_until_asleep
from harness import Target, leakhunt, leakhunt_json
from other_tools import program

from leakhunt.capture.arch import PROCESSORS, processor
from leakhunt.capture.attach import take_snapshot
from leakhunt.capture.copy import core as reading
from leakhunt.capture.copy import unpacking
from leakhunt.capture.copy.core_file import AT_PAGESZ, parse_core
from leakhunt.capture.files import snapshot_in
from leakhunt.capture.linux import procfs
from leakhunt.errors import LeakhuntError

FUZZED_CORES = int(os.environ.get("LEAKHUNT_TEST_CORES", "60"))


def kernel_core(python, folder, *commands):
    """Returns the core of a target, and a snapshot of it from just before."""
    if not Path("/proc/sys/kernel/core_pattern").read_text().startswith("core"):
        pytest.skip("the kernel does not write cores into the working folder")
    target = Target([program("prlimit"), "--core=unlimited", python, CONTROLLED], cwd=folder)
    try:
        for command in commands:
            target.ask(command)
        wait_until_asleep(target.pid)
        before = take_snapshot(target.pid, method="copy")
        target.process.send_signal(signal.SIGABRT)
        target.process.wait()
    finally:
        target.stop()
    return next(folder.glob("core*")), before


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    """From gcore, which needs no setting of the kernel's."""
    target = Target([sys.executable, CONTROLLED])
    try:
        wait_until_asleep(target.pid)
        return gcore(target.pid, tmp_path_factory.mktemp("core"))
    finally:
        target.stop()


def markers(snapshot):
    return snapshot.of_types("__main__.Marker").sum()


def problem_with(path, **options):
    with pytest.raises(LeakhuntError) as raised:
        snapshot_in(path, **options)
    return str(raised.value)


def test_kernels_core_is_the_same_as_a_copy(each_release, tmp_path):
    path, before = kernel_core(each_release, tmp_path, "start_threads 2")
    snapshot = snapshot_in(path)
    assert python_graph(snapshot) == python_graph(before)
    assert (snapshot.process.pid, snapshot.process.malloc) == (before.process.pid, "glibc")
    assert snapshot.process.anonymous == pytest.approx(before.process.anonymous, rel=0.1)
    assert snapshot.collector == before.collector


def test_each_command_takes_a_core(core, tmp_path):
    top = leakhunt_json("top", core)
    assert (top["method"], top["doubt"]) == ("core", None)
    assert {row["name"]: row["count"] for row in top["types"]}["__main__.Marker"] == 1000
    assert leakhunt_json("why", core, "Marker")["paths"][0]["path"] == "__main__.markers[*]"
    assert leakhunt_json("gc", core)["enabled"] is True
    memory = leakhunt_json("memory", core)
    assert abs(memory["unexplained"]) < 0.02 * memory["rss"]
    leakhunt("snapshot", core, "-o", saved := tmp_path / "saved")
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert leakhunt_json("top", saved)["types"] == top["types"]
    assert "is the core itself" in leakhunt("snapshot", core, "-o", core, status=3).stderr


def test_report_finds_a_leak_in_cores_of_one_process(start, core, tmp_path):
    target, cores = start(sys.executable, CONTROLLED), []
    for number in range(4):
        for _ in range(20):
            target.ask("hold 1")
        cores.append(gcore(target.pid, tmp_path).rename(tmp_path / f"core{number}"))
        os.utime(cores[-1], (0, 1e9 + 60 * number))
    (finding,) = leakhunt_json("report", *cores, status=1)["findings"]
    assert finding["path"] == "__main__.kept[*]"
    assert finding["bytes_per_second"] == pytest.approx((20 << 20) / 60, rel=0.02)
    assert "different processes" in " ".join(leakhunt("report", core, *cores, status=3).stderr.split())


def test_compressed_core_is_read_even_if_cut_short(core, tmp_path):
    packed = pyzstd.compress(core.read_bytes())
    (path := tmp_path / "core.python.zst").write_bytes(packed)
    assert python_graph(snapshot_in(path)) == python_graph(snapshot_in(core))
    path.write_bytes(packed[: len(packed) // 2])
    assert "cut short before the end of its notes" in problem_with(path)  # gcore writes those last


def test_what_is_compressed_must_be_a_core_of_a_likely_size(core, tmp_path, monkeypatch):
    (path := tmp_path / "bomb.zst").write_bytes(pyzstd.compress(b"text"))
    assert "something else" in problem_with(path)
    path.write_bytes(pyzstd.compress(core.read_bytes()[:4096] + bytes(50 << 20)))
    monkeypatch.setattr(unpacking, "SIZE_LIMIT_IN_MEMORIES", (20 << 20) / psutil.virtual_memory().total)
    assert "unpacks to over" in problem_with(path)


def test_core_that_was_cut_short_gives_what_is_left_and_says_so(python, tmp_path):
    path, before = kernel_core(python, tmp_path)
    with path.open("rb") as file:
        segments = parse_core(file.fileno()).segments
    whole, counts = python_graph(before), []
    # A shared libpython has the interpreter's state after the heap, so any cut into the heap loses that first.
    is_shared = b"libpython" in subprocess.check_output(["ldd", python])
    for size in (int(share * segments[-1].offset) for share in ([1] if is_shared else [1, 0.95, 0.9, 0.8])):
        os.truncate(path, size)
        snapshot = snapshot_in(path)
        assert "The core was cut short, and lacks" in snapshot.process.doubt
        assert set(snapshot.address[snapshot.is_object].tolist()) <= whole.keys()
        counts.append(snapshot.object_count)
    assert counts[0] > 0.99 * len(whole)
    assert is_shared or 0.99 * len(whole) > counts[-1] > 1000
    assert "cut short" in leakhunt("why", path, "dict").stderr
    os.truncate(path, segments[0].offset + 8192)
    assert "interpreter's own state" in problem_with(path)


def test_binaries_are_found_under_a_root_and_checked(start, tmp_path):
    (folder := tmp_path / "app").mkdir()
    target = start(sys.executable, CONTROLLED)
    target.ask(f"keep_a_meddler {build_meddling(folder)} 0 meddle")
    binaries = {each.path for each in procfs.mappings(target.pid) if "x" in each.permissions and "/" in each.path}
    core, root = gcore(target.pid, tmp_path), tmp_path / "root"
    root.mkdir()
    assert "these are missing" in problem_with(core, root=root) and "--root" in problem_with(core, root=root)
    for path in binaries:
        Path(f"{root}{path}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, f"{root}{path}")
    target.stop()

    (library := folder / "meddling.so").unlink()
    without = snapshot_in(core)
    assert f"Not found: {library}." in without.process.doubt and markers(without) == 1000
    assert without.of_types("(type with no name left)").sum() == 1
    shutil.copy(program("true"), library)
    assert f"{library} (the file there is another build)" in snapshot_in(core).process.doubt

    top = json.loads(leakhunt("top", "--json", "--root", root, core).stdout)
    assert top["doubt"] is None and "meddling.Meddler" in [row["name"] for row in top["types"]]


def test_core_cannot_have_a_file_that_is_no_binary_mapped(core, tmp_path):
    """Its code could send the contents out as a name."""
    with core.open("rb") as file:
        parsed = parse_core(file.fileno())
        memory = reading.CoreMemory(file.fileno(), parsed, Path("/"))
        (secret := tmp_path / "secret").write_text("text")
        with pytest.raises(FileNotFoundError):
            memory.open_file(procfs.Mapping(0, 4096, "r--p", 0, 0, str(secret)))


@pytest.mark.parametrize("mood", ["spin", "flood", "grow"])
def test_code_in_a_core_gets_only_so_much_time_and_memory(start, tmp_path, monkeypatch, mood):
    monkeypatch.setattr(reading, "WALK_SECONDS", 0.3 if mood == "spin" else 3600)
    monkeypatch.setattr(reading, "SPARE_BYTES", 30 << 20)
    target = start(sys.executable, CONTROLLED)
    target.ask(f"keep_a_meddler {build_meddling(tmp_path)} {target.pid} {mood}")
    expected = "far more objects" if mood == "flood" else "cannot be walked"
    assert expected in problem_with(gcore(target.pid, tmp_path))


def test_other_files_and_programs_are_refused(start, tmp_path):
    assert "not the core of a 64-bit process" in problem_with(Path(program("true")))
    assert "not the core of a running CPython" in problem_with(
        gcore(start("sh", "-c", "echo ready; read a").pid, tmp_path)
    )


def test_core_of_another_processor_or_size_of_page_is_refused_by_name(core, tmp_path):
    whole, other = core.read_bytes(), next(each for each in PROCESSORS if each is not processor)
    (path := tmp_path / "foreign").write_bytes(whole[:18] + struct.pack("<H", other.ELF_MACHINE) + whole[20:])
    assert f"The core is from {other.MACHINE}, and this machine has {processor.MACHINE}" in problem_with(path)
    size, larger = (struct.pack("<QQ", AT_PAGESZ, each) for each in (processor.PAGE_SIZE, 256 << 10))
    path.write_bytes(whole.replace(size, larger))
    assert "a kernel with pages of 256 kB" in problem_with(path)


def test_damaged_cores_are_read_or_refused(core, tmp_path, monkeypatch):
    """Words of its tables, of its notes or of its memory are replaced. Anything but a LeakhuntError fails the test."""
    monkeypatch.setattr(reading, "WALK_SECONDS", 0.5)
    whole, chance, outcomes = core.read_bytes(), random.Random(0), set()
    (count,) = struct.unpack_from("<H", whole, 56)
    notes_at, notes_size = struct.unpack_from("<Q16xQ", whole, 64 + 8)
    parts = [(0, 64 + 56 * count, 2), (notes_at, notes_at + notes_size, 60), (64 + 56 * count, notes_at, 300)]
    for number in range(FUZZED_CORES):
        damaged, (start, end, most) = bytearray(whole), parts[number % len(parts)]
        for _ in range(chance.randint(1, most)):
            at, other = (chance.randrange(start, end - 8, 8) for _ in range(2))
            word = chance.choice([0, 1, 4096, 2**31, 2**46, 2**63, 2**64 - 1, chance.getrandbits(64)])
            damaged[at : at + 8] = chance.choice([word.to_bytes(8, "little"), whole[other : other + 8]])
        (path := tmp_path / "damaged").write_bytes(b"\x7fELF" + damaged[4:])
        try:
            outcomes.add(bool(snapshot_in(path).object_count))
        except LeakhuntError:
            outcomes.add("refused")
    assert outcomes >= {True, "refused"}
