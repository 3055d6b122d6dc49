"""Starts real programs for the tests, and runs leakhunt on them."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from leakhunt.capture.attach import capture, take_snapshot
from leakhunt.diagnose.verdict import Investigation
from leakhunt.heap.graph.analysis import Heap

TESTS = Path(__file__).parent.parent
PROJECT = TESTS.parent
TARGETS, FIXTURES = TESTS / "targets", PROJECT / "fixtures"
# 3.10 has no -P to keep the working folder off sys.path, and the installed script does not put it there.
ENTRY = ["-P", "-m", "leakhunt"] if sys.version_info >= (3, 11) else [str(Path(sys.executable).with_name("leakhunt"))]
# Unlike PYTHONWARNINGS, -W does not reach the programs that leakhunt starts.
LEAKHUNT = [sys.executable, "-Werror", *ENTRY]
QUICKLY = ["--every", "400ms"]


class Target:
    """A program that has printed its first line, which is `ready` or JSON."""

    def __init__(self, command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(list(map(str, command)), **pipes, **options)
        self.pid = self.process.pid
        self.greeting = self.read()

    def read(self):
        line = self.process.stdout.readline().strip()
        assert line, f"the target ended with status {self.process.wait()}"
        return line if line == "ready" else json.loads(line)

    def tell(self, line=""):
        print(line, file=self.process.stdin, flush=True)

    def ask(self, line=""):
        self.tell(line)
        return self.read()

    def heap(self, **options):
        return Heap(take_snapshot(self.pid, **options))

    def diagnose(self, rounds=4):
        """For a program that does a round of work for each line it reads. Rounds stand in for seconds."""
        investigation = Investigation()
        for number in range(1, rounds + 1):
            self.ask("work")
            with capture(self.pid, for_experiments=number == rounds) as taken:
                taken.snapshot.process = replace(taken.snapshot.process, uptime=float(number))
                investigation.add(taken.snapshot, taken.experiments)
        return investigation.conclude()

    @property
    def is_alive(self):
        return self.process.poll() is None

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.process.stdin.close()


def leakhunt(*arguments, status=0, **options):
    """Runs the command, and checks its exit status unless that is None."""
    done = subprocess.run([*LEAKHUNT, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done


def leakhunt_json(command, *arguments, **options):
    document = json.loads(leakhunt(command, "--json", *arguments, **options).stdout)
    assert document["schema"] == 1
    return document


def line_marked(path, mark):
    """The `file:line` of the one line that ends with this comment."""
    (number,) = (n for n, line in enumerate(Path(path).read_text().splitlines(), 1) if line.endswith(f"# {mark}"))
    return f"{path}:{number}"
