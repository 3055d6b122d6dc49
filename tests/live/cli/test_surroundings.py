"""Trouble around a command gives no traceback, and never the status of a leak."""

import json
import os
import resource
import subprocess
import sys
from contextlib import contextmanager

import pytest
from harness import FIXTURES, LEAKHUNT, QUICKLY, TARGETS

SAVED = TARGETS.parent / "formats" / "snapshot-1"
NO_SUCH_PID = 2**22
REPORTS = {
    "help": ["--help"],
    "text": ["top", SAVED],
    "json": ["gc", SAVED, "--json"],
    "check": ["check", "os:getpid", "--repeats", "3"],
}


@contextmanager
def broken(how):
    """A descriptor that every write fails on."""
    if how == "full":
        descriptor = os.open("/dev/full", os.O_WRONLY)
    else:
        reader, descriptor = os.pipe()
        os.close(reader)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def run(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run([*LEAKHUNT, *map(str, arguments)], text=True, timeout=300, **pipes | options)


def run_importing(folder, module, source, *arguments):
    """Runs the command with a module of this source in the place of one that it imports."""
    (folder / f"{module}.py").write_text(source)
    command = [sys.executable, "-m", "leakhunt", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def assert_refused(done, words):
    assert (done.returncode, len(done.stderr.splitlines())) == (3, 2), done.stderr
    assert words in done.stderr


@pytest.mark.parametrize("arguments", REPORTS.values(), ids=list(REPORTS))
def test_a_reader_that_has_left_changes_no_status(arguments):
    with broken("closed pipe") as stdout:
        done = run(*arguments, stdout=stdout)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("arguments", REPORTS.values(), ids=list(REPORTS))
def test_a_full_stdout_is_status_3(arguments):
    with broken("full") as stdout:
        assert_refused(run(*arguments, stdout=stdout), "Cannot write to standard output: No space left")


@pytest.mark.parametrize(
    ("how", "flags", "verdict", "status"), [("full", ["--fixed"], "clean", 0), ("closed pipe", [], "leak", 1)]
)
def test_a_failing_stderr_costs_neither_the_result_nor_its_status(start, how, flags, verdict, status):
    target = start(sys.executable, FIXTURES / "checkout.py", *flags)
    with broken(how) as stderr:
        done = run("hunt", target.pid, *QUICKLY, "--json", stderr=stderr)
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (status, verdict)


@pytest.mark.parametrize("how", ["full", "closed pipe"])
def test_a_failing_stderr_leaves_the_status_of_an_error(how):
    with broken(how) as stderr:
        assert [run("top", source, stderr=stderr).returncode for source in (0, NO_SUCH_PID)] == [2, 3]


def test_a_command_works_with_no_stderr_at_all():
    done = run("check", "os:getpid", "--repeats", "3", "--json", preexec_fn=lambda: os.close(2))
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (0, "clean")


def test_a_non_blocking_stdout_gets_everything(tmp_path):
    (tmp_path / "job.py").write_text("print('x' * 3_000_000)\ndef run(): pass\n")
    done = run("check", "job:run", "--repeats", "3", cwd=tmp_path, preexec_fn=lambda: os.set_blocking(1, False))
    assert (done.returncode, len(done.stdout.splitlines()[0])) == (0, 3_000_000)


@pytest.mark.parametrize("name", ["x" * 300 + ".dot", "/proc/output.dot"], ids=["too long", "takes no files"])
@pytest.mark.parametrize(
    "arguments",
    [
        ["snapshot", NO_SUCH_PID, "-o"],
        ["hunt", NO_SUCH_PID, "--html"],
        ["why", NO_SUCH_PID, "dict", "--graph"],
        ["export", NO_SUCH_PID, "--format", "folded", "-o"],
        ["export", NO_SUCH_PID, "--format", "parquet", "-o"],
    ],
    ids=lambda arguments: " ".join(map(str, arguments)),
)
def test_a_bad_output_name_is_refused_before_the_process_is_sought(arguments, name, tmp_path):
    assert_refused(run(*arguments, name, cwd=tmp_path), f"Cannot write {name}")
    assert not list(tmp_path.iterdir())


def test_a_bad_output_folder_is_refused_before_the_process_is_sought():
    assert_refused(run("run", "--save", "/proc", "--", "true"), "Cannot write /proc/")
    assert_refused(run("export", NO_SUCH_PID, "--format", "parquet", "-o", "/proc"), "Cannot write /proc/")
    assert_refused(run("export", NO_SUCH_PID, "--format", "parquet", "-o", SAVED), "Cannot make")


def test_a_working_folder_that_is_gone_is_status_3(tmp_path):
    done = run("check", "os:getpid", cwd=tmp_path, preexec_fn=tmp_path.rmdir)
    assert_refused(done, "No such file or directory")


def test_a_limit_on_file_size_is_status_3(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    with (tmp_path / "report").open("w") as stdout:
        assert_refused(run("top", SAVED, stdout=stdout, preexec_fn=limit), "File too large")


@pytest.mark.parametrize("module", ["click", "numpy"])
def test_ctrl_c_during_start_up_is_status_3(tmp_path, module):
    # numpy's C parts turn an interruption into an ImportError in the same way.
    source = """if True:
        import signal
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise ImportError from None
    """
    assert_refused(run_importing(tmp_path, module, source, "top", SAVED), "Interrupted")


@pytest.mark.parametrize("module", ["click", "rich"])
def test_a_broken_installation_is_status_3(tmp_path, module):
    done = run_importing(tmp_path, module, "import a_missing_part", "top", SAVED)
    assert_refused(done, "No module named 'a_missing_part'")


@pytest.mark.parametrize("error", ["BrokenPipeError", "EOFError", "SystemExit('no')", "GeneratorExit", "KeyError"])
@pytest.mark.parametrize("module", ["click", "numpy"])
def test_no_unexpected_exception_reads_as_a_leak(tmp_path, module, error):
    done = run_importing(tmp_path, module, f"raise {error}", "top", SAVED)
    assert done.returncode == 3
    assert done.stderr.splitlines()[-2].startswith("Error: ")
