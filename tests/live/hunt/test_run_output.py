"""`leakhunt run` passes a program's output through promptly, and whole."""

import os
import subprocess

from harness import LEAKHUNT, leakhunt

BUFFERED = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
# A signal interrupts a write to a full pipe just as ptrace does, and can be made to do so every time.
INTERRUPTED = """
import signal, time
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
for _ in range(20):
    print("x" * 1_000_000)
signal.setitimer(signal.ITIMER_REAL, 0)
"""


def test_interrupted_write_loses_nothing(tmp_path):
    (tmp_path / "program.py").write_text(INTERRUPTED)
    done = leakhunt("run", "--wait", "--every", "200ms", tmp_path / "program.py", status=None, env=BUFFERED)
    assert done.stdout.count("x" * 1_000_000 + "\n") == 20


def test_each_line_comes_while_the_program_runs(tmp_path):
    (tmp_path / "program.py").write_text("print('first')\nprint(input())")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*LEAKHUNT, "run", "--every", "1s", tmp_path / "program.py"], **pipes, env=BUFFERED) as run:
        assert run.stdout.readline() == "first\n"
        assert run.communicate("second\n")[0].startswith("second\n")


def test_bytes_and_an_unfinished_line_are_not_lost_when_the_program_is_stopped(tmp_path):
    source = "import sys, time\nsys.stdout.buffer.write(b'bytes ')\nprint('text', end='')\ntime.sleep(1000)"
    (tmp_path / "program.py").write_text(source)
    done = leakhunt("run", "--rounds", 2, "--every", "1s", tmp_path / "program.py", status=None, env=BUFFERED)
    assert done.stdout.startswith("bytes text")
