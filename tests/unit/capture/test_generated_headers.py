"""The committed C headers say what the Python says."""

import runpy

from harness import PROJECT

HEADERS = runpy.run_path(str(PROJECT / "tools/generate_headers.py"))["headers"]()


def test_no_header_is_stale():
    stale = [str(path) for path, text in HEADERS.items() if path.read_text() != text]
    assert not stale, "Run tools/generate_headers.py, and install leakhunt again."
