import stat
import zipfile

import pytest
from harness import QUICKLY, TARGETS, leakhunt

from leakhunt.heap import file
from leakhunt.heap.snapshot import COLUMNS

PASSWORD = "correcthorse9battery"
SPELLINGS = [
    text.encode(encoding) for text in (PASSWORD, "hunter2") for encoding in ("utf-8", "utf-16-le", "utf-32-le")
]


def contents_of(path):
    """The file as it is, its members, and its columns as they are once read."""
    snapshot = file.load(path)
    with zipfile.ZipFile(path) as archive:
        members = b"".join(map(archive.read, archive.namelist()))
    return path.read_bytes() + members + b"".join(getattr(snapshot, name).tobytes() for name in COLUMNS)


def leaked(data):
    return [spelling for spelling in SPELLINGS if spelling in data]


@pytest.fixture
def target(start, python):
    return start(python, TARGETS / "secrets_kept.py", PASSWORD)


def test_a_password_is_in_no_snapshot_and_no_report_of_a_hunt(target, tmp_path):
    hunt = leakhunt(
        "hunt", target.pid, *QUICKLY, "--rounds", 3, "--save", tmp_path / "saved", "--html", tmp_path / "page", status=1
    )
    assert "__main__.sessions[*]" in hunt.stdout
    saved = list((tmp_path / "saved").iterdir())
    assert len(saved) == 3
    assert (
        leaked(
            (hunt.stdout + hunt.stderr).encode() + (tmp_path / "page").read_bytes() + b"".join(map(contents_of, saved))
        )
        == []
    )
    assert {stat.S_IMODE(path.stat().st_mode) for path in (*saved, tmp_path / "page")} == {0o600}


@pytest.mark.parametrize("as_json", [[], ["--json"]])
def test_a_password_is_in_no_other_command_s_output(start, as_json):
    pid = start("python3", TARGETS / "secrets_kept.py", PASSWORD).pid
    for command in (
        ["ps"],
        ["top", pid],
        ["why", pid, "bytes", "-n", 50],
        ["why", pid, "str"],
        ["gc", pid],
        ["memory", pid],
    ):
        done = leakhunt(*command, *as_json)
        assert str(pid) in done.stdout or command[0] in ("why", "gc")
        assert leaked((done.stdout + done.stderr).encode()) == [], command


def test_values_opts_in_to_keys_and_contents(target, tmp_path):
    leakhunt("snapshot", target.pid, "--values", "-o", tmp_path / "file")
    assert len(leaked(contents_of(tmp_path / "file"))) == 2
    assert f"__main__.__dict__['{PASSWORD}_global']" in leakhunt("top", tmp_path / "file").stdout
