"""From the host into other namespaces, roots and C libraries."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from attaching import CONTROLLED, METHODS, assert_carries_on, assert_sees_markers, during, need_root, wait_until
from harness import QUICKLY, TARGETS, leakhunt_json, line_marked
from interpreters import INTERPRETERS
from other_tools import missing, program

from leakhunt.capture.attach import take_snapshot
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.sources import read_source

PYTHON = os.path.realpath(sys.executable)
USER = 54321
AS_USER = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
AS_ROOT_OF_A_USER_NAMESPACE = [*AS_USER, "unshare", "--map-root-user"]
LEAKING_LINE = "kept.append(bytes(20_000))"


@pytest.fixture
def app(tmp_path):
    """What a container sees as /app."""
    folder = tmp_path / "app"
    folder.mkdir()
    for name in ("controlled.py", "answering.py"):
        Path(shutil.copy(TARGETS / name, folder)).chmod(0o644)
    folder.chmod(0o755)
    return folder


@pytest.fixture
def contain(start, tmp_path, app):
    """Starts the controlled target as pid 1 of a container. Its `pid` is the one that the host sees."""
    need_root()
    unshare = [program("unshare"), "--pid", "--mount", "--net", "--ipc", "--uts", "--cgroup", "--kill-child"]
    if subprocess.run([*unshare, *AS_ROOT_OF_A_USER_NAMESPACE, "true"], capture_output=True).returncode:
        missing("cannot make namespaces")
    (tmp_path / "root").mkdir()

    def contain(*arguments, how="pivot_root", prefix=AS_USER, python=PYTHON, shares=()):
        home = Path(python).parent.parent
        shares = [f"{app}:/app", f"{home}:{home}", *shares]
        script = ["sh", TARGETS / "container.sh", how, tmp_path / "root", *shares, "--"]
        environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LD_LIBRARY_PATH": f"/lib64:{home}/lib"}
        target = start(*unshare, *script, *prefix, python, "/app/controlled.py", *arguments, env=environment)
        (target.pid,) = (child.pid for child in psutil.Process(target.pid).children())
        assert procfs.status(target.pid)["NSpid"].split()[-1] == "1"
        return target

    return contain


def assert_leak_is_found(target):
    (finding,) = leakhunt_json("hunt", target.pid, *QUICKLY, status=1)["findings"]
    assert finding["path"].startswith("__main__.kept")
    assert finding["source"] == line_marked(CONTROLLED, "the leak").replace(str(TARGETS), "/app")
    assert finding["source_text"] == LEAKING_LINE
    assert_carries_on(target)


@pytest.mark.parametrize(
    ("how", "prefix"), [("chroot", AS_USER), ("pivot_root", AS_ROOT_OF_A_USER_NAMESPACE)], ids=["chroot", "rootless"]
)
def test_hunt_in_a_container(contain, how, prefix):
    target = contain("leak", how=how, prefix=prefix)
    assert not os.path.exists(f"/proc/{target.pid}/root/tmp")
    assert os.statvfs(f"/proc/{target.pid}/root").f_flag & os.ST_RDONLY
    assert_leak_is_found(target)


def assert_read_whatever_it_does(target, malloc):
    for activity in ("sleep", "lock", "idle_in_asyncio", "spin", "many_threads", "allocate_under_signals"):
        with during(target, activity):
            assert {assert_sees_markers(target.pid, method).process.malloc for method in METHODS} == {malloc}
    target.ask("leak")
    assert_leak_is_found(target)


def test_old_glibc(contain):
    libraries = os.environ.get("LEAKHUNT_TEST_GLIBC") or pytest.skip("LEAKHUNT_TEST_GLIBC names no other glibc's lib64")
    loader = [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", libraries]
    fitting = (each for each in INTERPRETERS.values() if not subprocess.run([*loader, each, "-V"]).returncode)
    python = os.path.realpath(next(fitting, None) or pytest.skip("no interpreter runs on that glibc"))
    # The system's own programs cannot run on it, so the container is entered last.
    target = contain(how="chroot", prefix=[], python=python, shares=[f"{libraries}:/lib64"])
    (libc,) = {each.inode for each in procfs.mappings(target.pid) if "/libc-" in each.path or "/libc." in each.path}
    assert libc == os.stat(f"{libraries}/libc.so.6").st_ino
    assert_read_whatever_it_does(target, "glibc")


def test_musl(contain):
    python = os.environ.get("LEAKHUNT_TEST_MUSL") or pytest.skip("LEAKHUNT_TEST_MUSL names no CPython built on musl")
    assert_read_whatever_it_does(contain(python=os.path.realpath(python)), "musl")


def test_interpreter_and_libraries_replaced_by_an_upgrade(start, tmp_path, method):
    loaded = {each.path for each in procfs.mappings(start(PYTHON, CONTROLLED).pid)}
    libraries = [path for path in loaded if os.path.basename(path).startswith(("libpython", "libc.so"))]
    copies = [Path(shutil.copy(path, tmp_path)) for path in (PYTHON, *libraries)]
    environment = os.environ | {"PYTHONHOME": sys.base_prefix, "LD_PRELOAD": " ".join(map(str, copies[1:]))}
    target = start(copies[0], CONTROLLED, env=environment)
    for copy in copies:
        copy.unlink()
        shutil.copy(program("true"), copy)
    assert {f"{copy} (deleted)" for copy in copies} <= {each.path for each in procfs.mappings(target.pid)}
    assert_sees_markers(target.pid, method)
    assert_carries_on(target)


@pytest.mark.parametrize("how", ["chroot", "pivot_root"])
def test_source_is_quoted_only_within_the_targets_root_and_rights(contain, app, tmp_path, how):
    (app / "closed").mkdir(0o700)
    for path, mode in {
        "../host.py": 0o644,
        "open.py": 0o644,
        "shut.py": 0o600,
        "closed/in.py": 0o644,
        "key": 0o644,
    }.items():
        (app / path).write_text("text\n")
        (app / path).chmod(mode)
    links = {"inside": "/app/open.py", "absolute": tmp_path / "host.py", "relative": "../host.py", "other": "key"}
    for name, destination in (links | {"loop": "loop.py"}).items():
        (app / f"{name}.py").symlink_to(destination)
    os.mkfifo(app / "pipe.py")
    target = contain(how=how)
    process = take_snapshot(target.pid).process
    for name in ("/app/open.py", "app/open.py", "/app/inside.py", "/../app/../app/open.py"):
        assert read_source(process, name) == "text\n", name
    for name in ("shut", "closed/in", "absolute", "relative", "other", "loop", "pipe", "../../host"):
        assert read_source(process, f"/app/{name}.py") is None, name

    # Once it has ended, a name that it gave must not be looked up on the host.
    target.stop()
    wait_until(lambda: not procfs.is_running(process.pid))
    assert read_source(process, str(tmp_path / "host.py")) is None


def test_source_of_an_ended_process_is_quoted_with_its_users_rights(start, tmp_path):
    need_root()
    (source := tmp_path / "private.py").write_text("text\n")
    source.chmod(0o600)
    target = start(sys.executable, CONTROLLED)
    as_root = take_snapshot(target.pid).process
    target.ask(f"become {USER}")
    as_user = take_snapshot(target.pid).process
    target.stop()
    assert (read_source(as_root, str(source)), read_source(as_user, str(source))) == ("text\n", None)
