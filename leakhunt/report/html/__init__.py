"""Reports as one web page that needs nothing else. The scripts build it from JSON, and set names only as text."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from leakhunt import __version__
from leakhunt.diagnose.verdict import Diagnosis
from leakhunt.files import replacing
from leakhunt.report.html.content import content
from leakhunt.report.html.overview import LabelledHeap, RssCurve, overview
from leakhunt.report.tables import Sheet

__all__ = ["LabelledHeap", "RssCurve", "content", "write_html", "write_overview"]

SCRIPTS = (
    *("common.js", "charts.js", "growth.js", "search.js", "flame.js", "memory.js", "arenas.js", "types.js"),
    *("opening.js", "page.js"),
)
# With none of these in it, nothing in the JSON can end its element or start a comment.
JSON_ESCAPES = {ord(each): f"\\u{ord(each):04x}" for each in "<>&"}


def write_html(diagnosis: Diagnosis, path: Path) -> None:
    _write(content(diagnosis), path)


def write_overview(path: Path, sheet: Sheet, heaps: Sequence[LabelledHeap], rss: RssCurve | None = None) -> None:
    """A page with no verdict. In the sentences of its lead, what is between backticks is shown as code."""
    _write(overview(sheet, heaps, rss), path)


def _write(shown: dict[str, Any], path: Path) -> None:
    style, script = _asset("page.css"), "\n".join(map(_asset, SCRIPTS))
    document = json.dumps({"version": __version__, **shown}, separators=(",", ":"), ensure_ascii=False)
    page = Template(_asset("page.html")).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        content=document.translate(JSON_ESCAPES),
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
