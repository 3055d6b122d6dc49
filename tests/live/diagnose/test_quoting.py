"""A blamed line is quoted only as the process runs it, and keeps its secrets."""

import json
import os
import subprocess
import sys
import time
import tokenize

import pytest
from attaching import wait_until
from harness import LEAKHUNT, QUICKLY, leakhunt, leakhunt_json

from leakhunt.capture.linux.sources import CLOCK_SLACK_SECONDS, read_source
from leakhunt.diagnose.blame.loaded_code import LoadedCode
from leakhunt.diagnose.blame.quoting import quote
from leakhunt.diagnose.finding import Source

SERVICE = """\
import threading, time
kept, other = [], []

def serve():
    while True:
        kept.append(dict(kind="kept", password="s3cret pw", body=bytes(50_000)))  # ask ops for s3cret
        time.sleep(0.005)

threading.Thread(target=serve, daemon=True).start()
print("ready", flush=True)
input()
"""
LINES = {
    """kept.append({"time": 's3cret'})  # s3cret""": """kept.append({"time": '...'})""",
    """kept.append([b"s3cret", rb's3\\'cret', "", "# s3cret"])""": """kept.append([b"...", rb'...', "", "..."])""",
    """kept.append(f"s3cret {kept!r:>{len('s3cret')}}")""": """kept.append(f"...")""",
    """kept.append("s3" "cret" + '''s3cret''')""": """kept.append("..." "..." + '''...''')""",
    """kept.append('''time\ns3cret''')""": """kept.append('''...'''""",
    """kept.append("{" + repr(kept) + "}")""": """kept.append("..." + repr(kept) + "...")""",
    """kept[0]: SomeType = dict(some_key=1)""": """kept[0]: SomeType = dict(some_key=1)""",
    """kept.append(("é", len(kept)))""": """kept.append(("...", len(kept)))""",
}


def quoted(start, python, tmp_path, line, now=lambda text: text, **options):
    text = f"kept = []\ndef add():\n    {line}\nprint('ready', flush=True)\ninput()\n"
    (path := tmp_path / "service.py").write_text(text)
    return quote(LoadedCode(start(python, path).heap(**options)), Source(str(path), 3), now(text))


@pytest.mark.parametrize(("line", "expected"), LINES.items())
def test_comments_and_literals_that_are_no_names_are_left_out(start, tmp_path, line, expected):
    assert quoted(start, sys.executable, tmp_path, line) == expected


def test_syntax_that_is_newer_than_leakhunts_python_shows_no_literal(start, each_release, tmp_path):
    if start(each_release, "-c", "import sys; print(sys.version_info[1], flush=True)").greeting < 12:
        line = """kept.append(f"{kept['s3cret']}")"""
    else:
        line = """kept.append(f"{kept.count('}') + "s3cret"}")"""
    assert quoted(start, each_release, tmp_path, line) in ('kept.append(f"...")', 'kept.append(f"..." ...')


def test_values_opts_in_to_literals_but_not_to_comments(start, tmp_path):
    line = 'kept.append("s3cret")  # why'
    assert quoted(start, sys.executable, tmp_path, line, with_values=True) == 'kept.append("s3cret")'


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("kept = ", "import os\nkept = "),
        ("append", "remove"),
        ("(len)", "(max)"),
        ("add", "drop"),
        ("len)", "len"),
        ("    kept", "    if other: kept"),
    ],
)
def test_line_that_the_process_does_not_run_is_not_quoted(start, tmp_path, old, new):
    assert quoted(start, sys.executable, tmp_path, "kept.append(len)", lambda text: text.replace(old, new)) is None


def test_true_source_of_the_standard_library_is_quoted(start, each_release):
    target = start(
        each_release, "-c", "import argparse, json; print(json.dumps(argparse.__file__), flush=True); input()"
    )
    with tokenize.open(target.greeting) as file:
        text = file.read()
    program, lines = LoadedCode(target.heap()), text.split("\n")
    appending = [number for number, line in enumerate(lines, 1) if line.strip() == "self._actions.append(action)"]
    assert {quote(program, Source(target.greeting, number), text) for number in appending} == {
        "self._actions.append(action)"
    }


def test_password_on_the_blamed_line_is_in_no_report(start, tmp_path):
    (tmp_path / "service.py").write_text(SERVICE)
    target = start(sys.executable, tmp_path / "service.py")
    text = leakhunt("hunt", target.pid, *QUICKLY, "--html", tmp_path / "page", "--save", tmp_path / "saved", status=1)
    document = leakhunt_json("report", tmp_path / "saved", status=1)
    expected = 'kept.append(dict(kind="kept", password="...", body=bytes(50_000)))'
    assert document["findings"][0]["source_text"] == expected
    assert "s3cret" not in text.stdout + json.dumps(document) + (tmp_path / "page").read_text()


def test_file_that_was_rolled_back_is_not_quoted(start, tmp_path):
    """Both releases are older than the process, and only the link to the current one changes."""
    for release, text in {"new": SERVICE, "old": SERVICE.replace("kept.append", "other.append")}.items():
        (tmp_path / release).mkdir()
        (tmp_path / release / "service.py").write_text(text)
    (tmp_path / "current").symlink_to("new")
    target = start(sys.executable, tmp_path / "current" / "service.py")
    (tmp_path / "next").symlink_to("old")
    os.replace(tmp_path / "next", tmp_path / "current")
    (finding,) = leakhunt_json("hunt", target.pid, *QUICKLY, status=1)["findings"]
    assert (finding["source"], finding["source_text"]) == (f"{tmp_path}/current/service.py:6", None)


def test_file_behind_a_link_that_is_newer_than_the_process_is_not_read(start, tmp_path):
    (tmp_path / "release.py").write_text("text\n")
    process = start(sys.executable, "-c", "print('ready', flush=True); input()").heap().snapshot.process
    began = process.taken - process.uptime + process.started
    wait_until(lambda: time.time() > began + 2 * CLOCK_SLACK_SECONDS)
    (tmp_path / "current.py").symlink_to("release.py")
    assert [read_source(process, str(tmp_path / name)) for name in ("release.py", "current.py")] == ["text\n", None]


@pytest.mark.parametrize(
    "runner", [[*LEAKHUNT, "check", "test_it:test_it"], [sys.executable, "-m", "pytest", "--leakhunt"]]
)
def test_password_on_the_blamed_line_is_in_no_log_of_a_check(tmp_path, runner):
    line = 'kept.append(dict(password="s3cret pw", body=bytes(2000)))  # s3cret'
    (tmp_path / "test_it.py").write_text(f"kept = []\ndef test_it():\n    {line}\n")
    done = subprocess.run(runner, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and 'password="...", body=bytes(2000)))' in done.stdout
    assert "s3cret" not in done.stdout + done.stderr
